"""Reading a chat reply as a strict client does, and judging its form. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..probe.answers import repeating_tail
from ..system.reply import Reply, excerpt, items, number, part_of
from .outcomes import Failed, Skipped, Slipped

# The markers of chat templates, which the server's parser must take out of an answer.
_TAG = re.compile(
    r"</?(think|thinking|thought|tool_call|function)\b[^>]*>|<\|[\w.-]+\|?>|<\w+\|>|<\uff5c[^>]+>"
    r"|<(start|end)_of_turn>|\[/?(THINK|INST|TOOL_CALLS)\]"
)
_CHUNK_FIELDS = {"id": str, "created": int, "model": str, "choices": list}


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: object  # JSON in a string, if the server is right


@dataclass(frozen=True)
class Message:
    content: str
    reasoning: str = ""
    finish: str = "stop"
    calls: tuple[Call, ...] = ()
    prompt_tokens: int = 0
    cached_tokens: int | None = None  # None if the server does not say

    @property
    def is_cut_off(self) -> bool:
        return self.finish == "length"

    @property
    def is_still_thinking(self) -> bool:
        return self.is_cut_off and bool(self.reasoning) and not (self.content.strip() or self.calls)

    def require_text(self) -> str:
        """Return the content, if it is an answer that a client could show."""
        if tag := _TAG.search(self.content):
            raise Failed(f"{tag[0]} is in the content: {excerpt(self.content)}")
        if unit := repeating_tail(self.content or self.reasoning):
            raise Slipped(f"it ends in {unit!r} over and over")
        if self.is_still_thinking:
            raise Skipped("it ran out of tokens while it was thinking")
        if self.reasoning.strip() and not self.content.strip():
            raise Failed(f"the whole answer is in reasoning_content: {excerpt(self.reasoning)}")
        if not self.content.strip():
            raise Failed("the answer is empty")
        return self.content

    def require(self, word: str) -> None:
        """Require an answer that has this word."""
        if word.lower() in self.require_text().lower():
            return
        if self.is_cut_off:
            raise Skipped("it ran out of tokens before it came to the point")
        raise Slipped(f"expected {word}, and got {excerpt(self.content)}")


def read(reply: Reply) -> Message:
    document = reply.get()
    message = part_of(document, "choices", 0, "message")
    finish = part_of(document, "choices", 0, "finish_reason")
    if not isinstance(message, dict) or not isinstance(finish, str):
        raise Failed(f"the reply is no chat completion: {excerpt(reply.text)}")
    calls = (
        Call(_text(it, "id"), _text(it, "function", "name"), part_of(it, "function", "arguments"))
        for it in items(message.get("tool_calls"))
    )
    cached = part_of(document, "timings", "cache_n")
    if cached is None:
        cached = part_of(document, "usage", "prompt_tokens_details", "cached_tokens")
    return Message(
        _text(message, "content"),
        _reasoning(message),
        finish,
        tuple(calls),
        prompt_tokens=int(number(part_of(document, "usage", "prompt_tokens"))),
        cached_tokens=None if cached is None else int(number(cached)),
    )


def read_stream(reply: Reply) -> Message:
    choices = [choice for chunk in _chunks(reply.text) for choice in chunk["choices"]]
    finishes = [it["finish_reason"] for it in choices if it.get("finish_reason")]
    if len(finishes) != 1:
        raise Failed(f"the stream has {len(finishes)} finish reasons, and must have one")
    deltas = [choice["delta"] for choice in choices]
    pieces: dict[int, list[dict[str, Any]]] = {}
    for piece in (it for delta in deltas for it in items(delta.get("tool_calls"))):
        pieces.setdefault(piece["index"], []).append(piece)
    return Message(
        "".join(_text(delta, "content") for delta in deltas),
        "".join(map(_reasoning, deltas)),
        finishes[0],
        tuple(map(_joined_call, pieces.values())),
    )


def _chunks(text: str) -> Iterator[dict[str, Any]]:
    lines = [it for it in re.split(r"\r?\n", text) if it and not it.startswith(":")]
    for line in lines:
        field, _, data = line.partition(":")
        if field == "data" and data.strip() == "[DONE]":
            return
        chunk = Reply(200, data).get()
        flaw = _flaw(chunk) if field == "data" else "is no data"
        if flaw:
            raise Failed(f"an event {flaw}: {excerpt(line, 160)}")
        yield chunk
    raise Failed(f"the stream does not end with [DONE], but with {excerpt(''.join(lines[-1:]))}")


def _flaw(chunk: object) -> str:
    """Say why a client that validates OpenAI's schema would reject a chunk."""
    if not isinstance(chunk, dict) or chunk.get("object") != "chat.completion.chunk":
        return "is no chat.completion.chunk"
    for name, kind in _CHUNK_FIELDS.items():
        if not isinstance(chunk.get(name), kind):
            return f"has no valid {name}"
    for choice in chunk["choices"]:
        delta = part_of(choice, "delta")
        if not isinstance(part_of(choice, "index"), int) or not isinstance(delta, dict):
            return "has a choice with no index or no delta"
        if not isinstance(delta.get("content"), str | None):
            return "has content that is no text"
        for call in items(delta.get("tool_calls")):
            if not isinstance(call.get("index"), int):
                return "has a tool call with no index"
            if not isinstance(part_of(call, "function", "arguments"), str | None):
                return "has arguments that are no text"
    return ""


def _joined_call(pieces: list[dict[str, Any]]) -> Call:
    """Join a streamed call as clients do: its first piece has its ID, and the texts are appended."""
    name, arguments = (
        "".join(_text(piece, "function", field) for piece in pieces)
        for field in ("name", "arguments")
    )
    return Call(_text(pieces[0], "id"), name, arguments)


def _reasoning(message: dict[str, Any]) -> str:
    return _text(message, "reasoning_content") or _text(message, "reasoning")


def _text(document: object, *path: str) -> str:
    return part if isinstance(part := part_of(document, *path), str) else ""
