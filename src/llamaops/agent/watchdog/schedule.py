"""The rule for when the watchdog probes the model. Pure.

It limits how long the server may work after its last right answer. Answers that do not end normally
shorten that time.

Where a probe may evict a user's cached prompt, a normal ending counts as a right answer. A
corrupted model seldom ends an answer by itself, but it can, so that holds only for a few hours.
"""

from dataclasses import dataclass, replace

from ..probe.api import Slot
from ..probe.log import EMPTY_TOKENS, Finished, Log

MAX_UNVERIFIED = (
    60  # seconds of work, after which a probe joins the queue, unless prompts are spared
)
DOUBT_TIMEOUT = 55  # seconds in which a normal ending can still clear one doubt
MAX_DOUBTS = 2
MAX_UNPROBED = 4  # times watchdog_probe_interval, on a server that is in use


@dataclass(frozen=True)
class Unverified:
    """What the server has done since its last probe. Times are monotonic."""

    probe: float = 0  # the time of that probe
    seconds: float = 0
    doubts: int = 0  # answers in a row that were cancelled, cut off, empty or asked for again
    doubted_at: float = 0
    counted: tuple[int, ...] = ()  # the ended tasks that the log still shows
    slots: tuple[Slot, ...] = ()  # at the last pass


def after_work(
    before: Unverified,
    log: Log,
    slots: tuple[Slot, ...],
    caps: tuple[int, ...],
    since: float,
    now: float,
) -> Unverified:
    """Add the work between two passes. `log` and `slots` hold users' requests alone.

    `caps` are the token limits that clients have lately asked for.
    """
    by_task = {slot.task: slot.cap for slot in (*before.slots, *slots)}
    endings = {
        answer.task: _ended_normally(answer, earlier, by_task.get(answer.task), caps)
        for earlier, answer in zip((None, *log.answers), log.answers, strict=False)
    }
    endings |= dict.fromkeys(log.cancelled, False)
    # Heavy traffic can push the end of a request out of the log's last lines.
    running = {slot.task for slot in slots if slot.busy}
    unseen = {slot.task for slot in before.slots if slot.busy} - running - endings.keys()
    endings |= dict.fromkeys(unseen, False)

    doubts, doubted_at = before.doubts, before.doubted_at
    for task, is_normal in sorted(endings.items()):
        if task not in before.counted and is_normal is not None:
            doubted_at = doubted_at if doubts else since
            doubts = 0 if is_normal else doubts + 1
    return replace(
        before,
        seconds=before.seconds + now - since,
        doubts=doubts,
        doubted_at=doubted_at,
        counted=tuple(endings),
        slots=slots,
    )


def _ended_normally(
    answer: Finished, earlier: Finished | None, cap: int | None, caps: tuple[int, ...]
) -> bool | None:
    """Return whether an answer ended before its limit. Return None if its limit is unknown.

    The log does not give a request's limit. Only a slot does.
    """
    is_retry = earlier is not None and 0 < answer.prompt == earlier.prompt
    is_empty = answer.tokens <= EMPTY_TOKENS
    if (
        answer.truncated
        or is_retry
        or is_empty
        or answer.tokens in (caps if cap is None else (cap,))
    ):
        return False
    return None if cap is None else True


def is_due(
    work: Unverified,
    now: float,
    *,
    spares_prompts: bool,
    busy: bool,
    on_one_line: bool = False,
    is_long_quiet: bool = False,
) -> bool:
    """Decide whether to probe now. This is the rule for llama-server and for the other engines.

    `on_one_line` says that a running answer has no line break, as `????` has none.
    `is_long_quiet` says that the server has shown no work for as long as it is allowed to.
    """
    if is_long_quiet or work.doubts >= MAX_DOUBTS:
        return True
    if not spares_prompts:
        return work.seconds >= MAX_UNVERIFIED if busy else work.seconds > 0
    # One cancelled answer is normal in a conversation, so wait for the next.
    is_overdue = work.doubts > 0 and now - work.doubted_at >= DOUBT_TIMEOUT
    return is_overdue and (on_one_line or not busy)
