"""llama-server's chat route: what it makes of a request, and the forms of its reply.

`engine.bug` is one of `bugs.BUGS`, which a build may have. Some flags have the same effects.
"""

import itertools
import json
import re

from tests.sim import bugs
from tests.sim.llama_engine import Request
from tests.sim.models import tokenize
from tests.sim.scheduler import scheduler

QUIET_SECONDS = 1
REASONING, CONTENT, CALL = True, False, "call"  # what a token is
NAMES = {"id": "chatcmpl-1", "created": 1, "model": "model"}


class Refused(Exception):
    """With a status and a message."""


class Chat:
    def __init__(self, engine, exchange):
        self.engine, self.exchange, self.body, self.sent = engine, exchange, exchange.json, 0
        messages, self.tools = self.body["messages"], self.body.get("tools")
        self._refuse_what_cannot_be_asked(messages)
        described = json.dumps(self.tools) if self.tools and engine.model.calls_tools else ""
        turns = "".join(f"{it['role']}: {_text(it)}\n" for it in messages)
        self.request = Request(
            tokenize(described + turns),
            _text(messages[-1]),
            self.body.get("max_tokens", -1),
            endless=self.body.get("ignore_eos", False),
            uses_cache=self.body.get("cache_prompt", engine.caches_prompts),
            on_progress=self._stream if self.body.get("stream") else self._reply_at_the_end,
            is_streamed=self.body.get("stream", False),
        )
        self.request.script = lambda: bugs.spoil(self, self._answer())

    def submit(self):
        if len(self.request.prompt) >= self.engine.slot_context:
            self.engine.refuse("request exceeds the available context size")
            raise Refused(400, "request exceeds the available context size")
        self.exchange.on_hang_up = lambda: scheduler.later(0.1, self._notice_the_hang_up)
        if self.exchange.reply.is_closed:
            self.exchange.on_hang_up()
        return self.engine.submit(self.request)

    @property
    def image(self):
        parts = self.body["messages"][-1]["content"]
        urls = (it["image_url"]["url"] for it in parts if "image_url" in it)
        return next(urls, None) if isinstance(parts, list) else None

    def _refuse_what_cannot_be_asked(self, messages):
        engine = self.engine
        if bad := [it for it in messages if "role" not in it]:
            said = json.dumps(bad[0])
            raise Refused(500, f"Failed to parse messages: Missing 'role' in message: {said}")
        if self.image and not engine.has_projector:
            raise Refused(500, "image input is not supported")
        if self.tools and engine.bug == "tool calls get 500":
            raise Refused(500, "tools param requires --jinja flag")
        if engine.bug == "long descriptions" and len(json.dumps(self.tools)) > 2000:
            raise Refused(400, "Failed to initialize samplers: failed to parse grammar")
        if engine.bug == "schemas get 400" and "response_format" in self.body:
            raise Refused(400, "Failed to initialize samplers")
        if engine.bug == "late system message" and "system" in [it["role"] for it in messages[1:]]:
            raise Refused(400, "Jinja Exception: System message must be at the beginning.")

    def _answer(self):
        """Each token, and what it is."""
        model, request, bug = self.engine.model, self.request, self.engine.bug
        may_think = self.body.get("chat_template_kwargs", {}).get("enable_thinking", True)
        thoughts = model.thoughts(request.question, is_asked=may_think)
        yield from itertools.islice(thoughts, self.body.get("thinking_budget_tokens"))
        place = re.search(r"weather in (\w+)", request.question)
        if place and self.tools and model.calls_tools:
            self.tool = self.tools[-1]["function"]["name"]
            yield from ((it, CALL) for it in tokenize(json.dumps({"city": place[1]})))
        elif "response_format" in self.body and bug != "schemas give prose":
            city = "".join(token for token, _ in model.answer(request.question)).split()[-1]
            (field,) = self.body["response_format"]["json_schema"]["schema"]["required"]
            yield from ((it, CONTENT) for it in tokenize(json.dumps({field: city[:-1]})))
        else:
            yield from model.answer(request.question, self.image, endless=request.endless)

    def _notice_the_hang_up(self):
        """A stream's next write fails. On 9222, a request that waits looks at its connection only
        after a second in which the main loop has sent no result to anyone."""
        engine, request = self.engine, self.request
        streams = [it.request for it in engine.slots if it.request and it.request.is_streamed]
        flowing = [it for it in streams if it.said and not engine.is_wedged]
        is_quiet = not flowing and scheduler.now - engine.last_result >= QUIET_SECONDS
        if request in flowing or is_quiet or engine.is_release:
            engine.cancel(request)
        elif not request.finish and engine.process.is_alive:
            scheduler.later(0.5, self._notice_the_hang_up)

    def _reply_at_the_end(self):
        if not (request := self.request).finish:
            return None
        self.engine.last_result = scheduler.now
        if bugs.cannot_parse(self):
            self.engine.log_error("Failed to parse input at pos 9: the client's own words")
            error = {"code": 500, "message": "Failed to parse input at pos 9"}
            return self.exchange.respond(500, {"error": error})
        message = {"content": ""} | self._message(request.said, is_first=True)
        choice = {"finish_reason": self._finish(), "index": 0, "message": message}
        if self.body.get("logprobs"):
            score = {"logprob": None if request.has_nan else -0.01}
            choice["logprobs"] = {"content": [score] * len(request.said)}
        return self.exchange.respond(200, {"choices": [choice], **NAMES, **self._totals()})

    def _stream(self):
        request, self.engine.last_result = self.request, scheduler.now
        self.exchange.begin(200)
        if not request.said and self.body.get("return_progress"):
            self._send({}, prompt_progress={"processed": request.prompt_done})
        for place, token in enumerate(request.said[self.sent :], self.sent):
            is_first = token[1] == CALL and (not place or request.said[place - 1][1] != CALL)
            self._send(self._message([token], is_first=is_first))
        self.sent = len(request.said)
        if request.finish:
            self._send({}, self._finish(), **self._totals())
            self.exchange.write(b"data: [DONE]\n\n")
            self.exchange.end()

    def _send(self, delta, finish=None, **more):
        choice = {"finish_reason": finish, "index": 0, "delta": delta}
        chunk = {"choices": [choice], **NAMES, "object": "chat.completion.chunk", **more}
        if self.engine.bug == "a bad event" and finish:
            self.exchange.write(b"data: null\n\n")
        self.exchange.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def _finish(self):
        request = self.request
        has_called = request.said and request.said[-1][1] == CALL
        return "tool_calls" if has_called and request.finish == "stop" else request.finish

    def _totals(self):
        request = self.request
        usage = {"prompt_tokens": len(request.prompt), "completion_tokens": len(request.said)}
        return {
            "usage": usage,
            "timings": request.timings(counts_the_first=not self.engine.is_release),
        }

    def _message(self, said, *, is_first):
        reasoning, content, arguments = (
            "".join(token for token, what in said if what is kind)
            for kind in (REASONING, CONTENT, CALL)
        )
        message = {"content": content} | ({"reasoning_content": reasoning} if reasoning else {})
        if not arguments:
            return message
        call = {"index": 0, "function": {"arguments": arguments}}
        if is_first or self.engine.bug == "streamed calls":  # which repeats the name in each piece
            call |= {"id": "call1", "function": {"name": self.tool, "arguments": arguments}}
        return message | {"tool_calls": [call]}


def _text(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "".join(it.get("text", "") for it in content)
