"""Turning the requests in the server's log into the counts that `state/usage.py` keeps. Pure."""

from collections.abc import Mapping, Sequence

from ..probe.log import Finished
from ..probe.questions import Answer
from ..state.usage import Counts
from .schedule import EMPTY_TOKENS

LONG_PROMPT = 512  # tokens; a shorter one is read too soon to time, or to matter
TIMED_TOKENS = 32
CONTINUES = 0.5  # the share of a prompt that its slot has seen, if it continues a conversation
READ_AGAIN = 0.9  # of such a prompt


def count(answers: Sequence[Finished], caps: Mapping[int, int], *, may_time: bool) -> Counts:
    """`caps` has the token limit of each task that a slot has shown, and 0 if there is none."""
    return sum((_of_one(it, caps.get(it.task), may_time) for it in answers), Counts())


def is_answer_to(finished: Finished, ours: Answer) -> bool:
    """Recognise one of the probe's own requests. The log's length of a prompt is one short."""
    prompt = ours.reply.get("usage", "prompt_tokens")
    return finished.tokens == ours.tokens and prompt in (finished.prompt, finished.prompt + 1)


def _of_one(answer: Finished, cap: int | None, may_time: bool) -> Counts:
    has_room = cap is not None and not 0 < cap <= EMPTY_TOKENS and not answer.truncated
    # The very same prompt again is a retry or a benchmark, which may have turned the cache off.
    follows_up = answer.prompt >= LONG_PROMPT and CONTINUES <= answer.similarity < 1
    return Counts(
        requests=1,
        prompt_tokens=answer.prompt + 1,
        tokens=answer.tokens,
        errors=int(answer.is_undelivered),
        with_room=int(has_room),
        empty=int(has_room and answer.tokens <= 1),
        follow_ups=int(follows_up),
        read_again=int(follows_up and answer.read >= READ_AGAIN * answer.prompt),
        deepest=answer.prompt + answer.tokens,
        speeds=_speeds(answer) if may_time and answer.was_alone else {},
    )


def _speeds(answer: Finished) -> dict[str, tuple[float, ...]]:
    """Name each speed so that only those of a like depth and length are compared."""
    speeds: dict[str, tuple[float, ...]] = {}
    if answer.tokens >= TIMED_TOKENS:
        depth = _rounded_up(answer.prompt + answer.tokens // 2)
        speeds[f"answers at a depth of up to {depth} tokens"] = (round(answer.speed, 1),)
    if answer.read >= LONG_PROMPT:
        length, depth = _rounded_up(answer.read), _rounded_up(answer.prompt)
        kind = f"prompts of up to {length} new tokens, at a depth of up to {depth}"
        speeds[kind] = (round(answer.read_speed, 1),)
    return speeds


def _rounded_up(tokens: int) -> int:
    return 1 << max(tokens - 1, 1023).bit_length()
