"""The checks of what a chat answer holds: `content`, `stream`, `json` and `long-answer`."""

import re

from ..probe.questions import ESSAY_TOPICS
from ..system.reply import Reply, excerpt
from .client import ANSWER_TOKENS, CHARACTERS_PER_TOKEN, Client, user
from .outcomes import Absent, Failed, Refused, Skipped, Slipped

LONG_ANSWER = 220  # tokens
MIN_WORDS, LAST_WORDS = 100, 70
SHORTEST_ESSAY = 12  # words
# About two words in five of English prose are these. Of random tokens, almost none is.
COMMON_WORD = re.compile(
    "a|an|and|are|as|at|be|but|by|can|for|from|has|have|in|into|is|it|its|more|not|of|on|or|that"
    "|the|their|they|this|to|was|we|were|when|which|while|with|you|your"
)
MIN_COMMON = 0.08
# The question does not name its field, so only a server that applies it can pass.
SCHEMA = {
    "type": "object",
    "properties": {"name_of_city": {"type": "string", "maxLength": 40}},
    "required": ["name_of_city"],
    "additionalProperties": False,
}


def plain(client: Client) -> str:
    system = {"role": "system", "content": "You are a helpful assistant."}
    client.chat([system, user(client.question)]).require(client.capital)
    return "the answer is in content"


def with_thinking(client: Client) -> str:
    message = client.think([user(client.question)], ANSWER_TOKENS + client.thinking_tokens)
    client.thought = len(message.reasoning) // CHARACTERS_PER_TOKEN
    message.require(client.capital)
    return "so it is with thinking on"


def late_system_message(client: Client) -> str:
    """Coding agents send these. Some templates refuse them by design, which is no failure."""
    turns = [
        user("Hello."),
        {"role": "assistant", "content": "Hello. How can I help?"},
        {"role": "system", "content": "Keep your answers short."},
        user(client.question),
    ]
    try:
        client.send(client.body(turns, 1))
    except Refused as failure:
        raise Absent(f"a system message that is not first is refused: {failure}") from None
    return "it takes a system message that is not first"


def stream(client: Client) -> str:
    options = {"include_usage": True}
    client.chat([user(client.question)], stream=True, stream_options=options).require(
        client.capital
    )
    return "a strict client accepts the stream"


def schema(client: Client) -> str:
    """A grammar makes even a broken model's output valid, so the value must be right too."""
    wanted = {
        "type": "json_schema",
        "json_schema": {"name": "city", "strict": True, "schema": SCHEMA},
    }
    message = client.chat(
        [user(f"Which city is the capital of {client.country}? Reply in JSON.")],
        response_format=wanted,
    )
    text = message.require_text()
    document = Reply(200, text).get()
    if document is None and message.is_cut_off and text.lstrip().startswith("{"):
        raise Skipped("it ran out of tokens")
    if not isinstance(document, dict) or list(document) != SCHEMA["required"]:
        raise Failed(f"the answer does not follow the schema: {excerpt(text)}")
    message.require(client.capital)
    return "the answer follows the schema"


def long_answer(client: Client) -> str:
    prompt = f"Write a detailed essay on {client.choose(ESSAY_TOPICS)}, in plain prose."
    message = client.chat([user(prompt)], LONG_ANSWER, **client.sampling)
    text = message.require_text()
    words = re.findall(r"\w+", text.lower())
    if len(words) < MIN_WORDS:
        thought_long = message.is_cut_off and message.reasoning
        if thought_long or (not message.is_cut_off and len(words) >= SHORTEST_ESSAY):
            raise Skipped(f"it wrote only {len(words)} words")
        raise Slipped(f"it has only {len(words)} words, and ends in {excerpt(text[-80:])}")
    if len(list(filter(COMMON_WORD.fullmatch, words[-LAST_WORDS:]))) < MIN_COMMON * LAST_WORDS:
        raise Slipped(f"its end is not English prose: {excerpt(text[-80:])}")
    return f"{len(words)} words are sound to the end"
