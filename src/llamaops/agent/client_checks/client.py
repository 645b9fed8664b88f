"""Asking a model as a client would, for one try of a check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..probe.probe import Probe
from ..probe.questions import CAPITALS, CHAT, Answer
from ..system.reply import Reply
from . import replies
from .outcomes import Failed, Refused, Skipped
from .replies import Message

ANSWER_TOKENS = 48
THINKING_SECONDS = 15  # that a model gets for its thoughts, at its measured speed
MIN_THINKING, MAX_THINKING = 256, 2048  # tokens
COUNTRIES = ("France", "Italy", "Japan", "Spain")  # one for each try
CHARACTERS_PER_TOKEN = 4

T = TypeVar("T")
Turn = dict[str, Any]


def user(content: object) -> Turn:
    return {"role": "user", "content": content}


@dataclass
class Client:
    probe: Probe  # it has had a right answer
    attempt: int = 0  # each try asks with other values
    always_thinks: bool = False  # even when it is told not to
    thought: int | None = None  # roughly the tokens of its thoughts when it was asked to think

    def choose(self, values: Sequence[T]) -> T:
        """Return the value for this try."""
        return values[self.attempt % len(values)]

    @property
    def sampling(self) -> dict[str, Any]:
        """At a temperature of 0, a sound model can loop in a long answer or in its thoughts."""
        return {"temperature": 0.6, "seed": 1 + self.attempt}

    @property
    def country(self) -> str:
        return self.choose(COUNTRIES)

    @property
    def capital(self) -> str:
        return CAPITALS[self.country]

    @property
    def question(self) -> str:
        return f"What is the capital of {self.country}?"

    @property
    def thinking_tokens(self) -> int:
        speed = max((answer.speed for answer in self.probe.evidence.answers), default=0)
        return min(max(int(THINKING_SECONDS * speed), MIN_THINKING), MAX_THINKING)

    def chat(self, turns: Sequence[Turn], tokens: int = ANSWER_TOKENS, **fields: Any) -> Message:
        """Ask with thinking off. A model that thinks anyway gets more tokens."""
        if not self.always_thinks:
            message = self.send(self.body(turns, tokens, **fields))
            if not message.is_still_thinking:
                return message
            self.always_thinks = True
        return self.send(self.body(turns, tokens + self.thinking_tokens, **self.sampling | fields))

    def think(self, turns: Sequence[Turn], tokens: int, **fields: Any) -> Message:
        """Ask with thinking on, as most clients do."""
        switch: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": True}}
        return self.send(self.body(turns, tokens, **self.sampling | switch | fields))

    def body(self, turns: Sequence[Turn], tokens: int, **fields: Any) -> dict[str, Any]:
        return {
            "messages": list(turns),
            "max_tokens": tokens,
            "temperature": 0,
            "chat_template_kwargs": {"enable_thinking": False},
            **fields,
        }

    def send(self, body: dict[str, Any]) -> Message:
        return self.send_together([body])[0]

    def send_together(self, bodies: Sequence[dict[str, Any]]) -> list[Message]:
        read: Callable[[Reply], Message]
        read = replies.read_stream if bodies[0].get("stream") else replies.read
        return [read(reply) for reply in self.post(CHAT, bodies, bodies[0]["max_tokens"])]

    def post(self, path: str, bodies: Sequence[dict[str, Any]], tokens: int = 0) -> list[Reply]:
        """Send requests at once, and return their replies. Each must have the status 200."""
        model = self.probe.instance.model
        named = [body | {"model": model} if model else body for body in bodies]
        return list(map(_require_reply, self.probe.queue.post_as_client(path, named, tokens)))

    def offers(self, *path: str) -> bool | None:
        """Read a switch of /props. Return None if the server does not say."""
        switch = self.probe.instance.props().get(*path)
        return switch if isinstance(switch, bool) else None


def _require_reply(answer: Answer) -> Reply:
    reply = answer.reply
    if answer.stall:
        raise Failed(f"the server hung, with {answer.stall}")
    if reply.trouble == "timeout":
        raise Skipped("the server was too busy to answer")
    if reply.trouble:
        raise Failed(f"the server died, or dropped the request: {reply}")
    if reply.status != 200 and "context size" in reply.text.lower():
        raise Skipped("the context is too small for the request")
    if reply.status != 200:
        raise Refused(f"it got {reply}")
    return reply
