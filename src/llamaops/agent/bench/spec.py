"""What a benchmark measures, adjusted to fit the server's context. Pure."""

from dataclasses import dataclass
from typing import Literal

from ..errors import refusal
from ..profile.types import Kind

Case = Literal["short", "long", "sustained"]
CASES: tuple[Case, ...] = ("short", "long", "sustained")
ANSWER = 128  # tokens in an answer, except in the sustained case
DEFAULT_DEPTH = 4096
SHORT_PASSAGE, LONG_PASSAGE = 32, 256  # tokens
TEMPLATE_TOKENS = 96  # tokens kept for the chat template and the question
SLACK = 0.02  # the length of a prompt in tokens is only an estimate


@dataclass(frozen=True)
class BenchSpec:
    cases: tuple[Case, ...] = CASES
    depths: tuple[int, ...] = ()  # of the long prompts; none for one that suits the context
    concurrency: tuple[int, ...] = (1,)
    runs: int = 3
    sustained: int = 1024  # tokens
    fill: bool = False  # end with one prompt that fills each slot
    deep: int = 0  # end with one prompt of so many tokens, or of as many as fit
    seed: int = 0  # of the first request of each level


@dataclass(frozen=True)
class Capacity:
    slots: int | None  # None if the server does not say
    slot_context: int
    context: int  # of all the slots together

    def room(self, concurrency: int) -> int:
        """Return the context of each request. Slots can share a pool, and all fail when it is full."""
        return min(self.slot_context, self.context // min(concurrency, self.slots or concurrency))


@dataclass(frozen=True)
class Level:
    case: Literal["short", "long", "sustained", "fill", "deep"]
    depth: int  # tokens before the question
    tokens: int  # the limit of the answer; 0 for an embedding or rerank model
    concurrency: int
    runs: int

    @property
    def has_code_word(self) -> bool:
        return self.case in ("fill", "deep")

    @property
    def name(self) -> str:
        return f"{self.case} {self.depth}" if self.depth else self.case

    def __str__(self) -> str:
        return self.name + (f", {self.concurrency} at once" if self.concurrency > 1 else "")


def plan(spec: BenchSpec, capacity: Capacity, kind: Kind = "chat") -> list[Level]:
    if kind != "chat":
        return _for_passages(spec, capacity.slot_context)
    levels = [
        level
        for concurrency in spec.concurrency
        for case in spec.cases
        for level in _levels(spec, case, concurrency, capacity.room(concurrency))
    ]
    if spec.fill:
        together = max(capacity.context // capacity.slot_context, 1)
        levels.append(Level("fill", _deepest(capacity.room(together)), ANSWER, together, 1))
    if spec.deep:
        levels.append(
            Level("deep", max(min(spec.deep, _deepest(capacity.room(1))), 1), ANSWER, 1, 1)
        )
    return levels


def _for_passages(spec: BenchSpec, room: int) -> list[Level]:
    """Plan for an embedding or rerank model, which writes nothing. The depth is that of one passage."""
    deepest = int(room * 0.8)
    if max(spec.depths, default=0) > deepest:
        cause = f"{max(spec.depths)} does not fit: the model reads {room} tokens at once"
        raise refusal("--depth", cause, f"Give {deepest} or less, or raise UBATCH and CTX.")
    depths = {"short": (SHORT_PASSAGE,), "long": spec.depths or (min(LONG_PASSAGE, deepest),)}
    levels = [
        Level(case, depth, 0, concurrency, spec.runs)
        for concurrency in spec.concurrency
        for case in spec.cases
        for depth in depths.get(case, ())
    ]
    if not levels:
        raise refusal("--cases", "sustained is only for a chat model", "Give short or long.")
    return levels


def _levels(spec: BenchSpec, case: Case, concurrency: int, room: int) -> list[Level]:
    deepest, at = (
        _deepest(room),
        (f" with {concurrency} requests at once" if concurrency > 1 else ""),
    )
    if deepest < 1:
        cause = f"a request has only {room} tokens of context{at}"
        raise refusal("", cause, "Use a larger CTX, or a lower --concurrency.")
    if case != "long":
        tokens = ANSWER if case == "short" else min(spec.sustained, room - TEMPLATE_TOKENS)
        return [Level(case, 0, tokens, concurrency, spec.runs)]
    if max(spec.depths, default=0) > deepest:
        cause = f"{max(spec.depths)} does not fit: a request has {room} tokens of context{at}"
        raise refusal(
            "--depth", cause, f"Give {deepest} or less, which leaves room for the answer."
        )
    depths = spec.depths or (min(DEFAULT_DEPTH, room // 2, deepest),)
    return [Level(case, depth, ANSWER, concurrency, spec.runs) for depth in depths]


def _deepest(room: int) -> int:
    return int((room - ANSWER - TEMPLATE_TOKENS) * (1 - SLACK))
