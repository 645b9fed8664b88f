"""The ways in which builds of llama-server were reported to break, while plain answers still worked."""

from signal import SIGKILL

DEEP = 6000  # tokens, beyond which the bugs of depth strike
BUGS = (
    "calls come as text",
    "tool calls get 500",
    "tool calls are empty",
    "streamed calls",
    "long descriptions",
    "out of VRAM at depth",
    "an assertion at depth",
    "slow at depth",
    "slow prompts",
    "word salad",
    "empty at depth",
    "empty until a restart",
    "prompts are read again",
    "images crash",
    "large images",
    "the second turn crashes",
    "a short prompt after a deep one crashes",
    "schemas get 400",
    "schemas give prose",
    "late system message",
    "answers cross",
    "a bad event",
    "thinking never ends",
    "tags in content",
    "all is reasoning",
    "subtly worse",
    "other vectors",
)
# The bugs whose names begin with "rare" strike only a request that holds this word, so no check of
# ours can meet them.
TRIGGER = "zebra"


def of_flags(options, template):
    """The bug that a sound build has with these flags."""
    flags = {
        "--skip-chat-parsing": "calls come as text",
        "--no-jinja": "tool calls get 500",
        "--pooling": "other vectors",
    }
    marks = {"<think>": "all is reasoning", "raise_exception": "late system message"}
    found = [bug for flag, bug in flags.items() if options.get(flag, "mean") != "mean"]
    return next(iter(found + [bug for mark, bug in marks.items() if mark in template]), "")


def is_triggered(engine, request, bug):
    return engine.bug == bug and TRIGGER in request.question


def uses_cache(engine, request):
    is_lost = engine.bug == "prompts are read again" or is_triggered(
        engine, request, "rare reading again"
    )
    return request.uses_cache and not is_lost


def slowness(engine, request):
    """How many times slower this request's next step is."""
    match engine.bug:
        case "slow at depth" if request.prompt_done > DEEP:
            return 4
        case "slow prompts" if request.is_reading:
            return 2
    return 4 if is_triggered(engine, request, "rare slowness") else 1


def cannot_parse(chat):
    return is_triggered(chat.engine, chat.request, "rare error")


def spoil(chat, answer):
    """Return the tokens that a build gives in place of this answer. It may also die."""
    engine, request = chat.engine, chat.request
    if _dies(chat):
        engine.process.signal(SIGKILL)
    if _is_empty(chat):
        return [("", False)]
    has_tools = bool(chat.tools)
    match engine.bug:
        case "calls come as text" if has_tools and "weather" in request.question:
            text = "".join(token for token, _ in answer)
            return [(f'<tool_call>{{"name": "{chat.tool}", "arguments": {text}}}', False)]
        case "word salad":
            return (
                (f" x{place}q", what) if place > 100 else (token, what)
                for place, (token, what) in enumerate(answer)
            )
        case "calls stay in the reasoning" if has_tools and _thinks(chat):
            return ((token, True) for token, _ in answer)
        case "garbage beside others" if _beside(engine, request):
            return [("G", False)] * 99
        case "large images" if chat.image:
            return [("Grey.", False)]
        case "answers cross" if request.task % 10 == 0 and (other := _beside(engine, request)):
            return engine.model.answer(other.question)
        case "thinking never ends" if _thinks(chat):
            return engine.model.endless_thoughts()
        case "tags in content" if _thinks(chat):
            return [("<think>", False), *((token, False) for token, _ in answer)]
        case "all is reasoning":
            return ((token, True) for token, _ in answer)
    return answer


def _is_empty(chat):
    engine, request = chat.engine, chat.request
    match engine.bug:
        case "tool calls are empty":
            return bool(chat.tools)
        case "empty at depth":
            return len(request.prompt) > DEEP
        case "empty until a restart":
            return any("celsius" in it for it in engine.questions[:-1])
    return is_triggered(engine, request, "rare empty answer")


def _dies(chat):
    engine, request = chat.engine, chat.request
    earlier = engine.requests[-2:-1]
    match engine.bug:
        case "out of VRAM at depth" | "an assertion at depth":
            return len(request.prompt) > DEEP
        case "images crash":
            return bool(chat.image)
        case "the second turn crashes":
            return request.cached > 100 and len(chat.body["messages"]) > 2
        case "a short prompt after a deep one crashes":
            return any(len(it.prompt) > DEEP > len(request.prompt) for it in earlier)
    return is_triggered(engine, request, "rare crash")


def _thinks(chat):
    return chat.body.get("chat_template_kwargs", {}).get("enable_thinking", True)


def _beside(engine, request):
    others = (slot.request for slot in engine.slots if slot.request not in (None, request))
    return next(others, None) or next(iter(engine.queue), None)
