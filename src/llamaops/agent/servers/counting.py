"""Turning the requests in the server's log into the counts that `state/usage.py` keeps. Pure."""

from collections.abc import Iterable, Mapping

from ..probe.log import EMPTY_TOKENS, Ended, Finished, Log
from ..state.usage import Counts

LONG_PROMPT = 512  # tokens; a shorter one is read too soon to time, or to matter
TIMED_TOKENS = 32
# A prompt continues a conversation if it keeps most of what its slot held, and adds less than that.
MIN_SEEN, MIN_KEPT = 0.5, 0.8
READ_AGAIN = 0.9  # of such a prompt


def count(log: Log, ended: Iterable[Ended], caps: Mapping[int, int], *, may_time: bool) -> Counts:
    """Count these requests. `caps` has the limit of each task that a slot has shown, and 0 for none."""
    answers = {it.task: it for it in log.answers}
    first_with_prompt = {it.prompt: it.task for it in reversed(log.answers)}
    total = Counts()
    for request in ended:
        if request.task in log.failed:
            total += Counts(requests=1, errors=1)
        elif request.is_error or request.task is None:
            total += Counts(refused=1)
        elif answer := answers.get(request.task):
            # The very same prompt again is a retry or a benchmark, which may have the cache off.
            is_repeat = first_with_prompt[answer.prompt] != answer.task
            total += _of_one(answer, caps.get(answer.task), is_repeat=is_repeat, may_time=may_time)
        elif request.task in log.cancelled:
            total += Counts(cancelled=1, deepest=request.held)
        else:  # a text to embed or to rank
            total += Counts(requests=1, prompt_tokens=request.held, deepest=request.held)
    return total


def _of_one(answer: Finished, cap: int | None, *, is_repeat: bool, may_time: bool) -> Counts:
    has_room = cap is not None and not 0 < cap <= EMPTY_TOKENS and not answer.truncated
    continues = answer.seen >= MIN_SEEN and answer.kept >= MIN_KEPT and not is_repeat
    follows_up = continues and answer.prompt >= LONG_PROMPT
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
