"""Progress messages. They go to the operator, or to the journal when systemd runs the agent."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from . import clock

PROGRESS = "progress"  # the status of an event that only moves a progress bar


@dataclass(frozen=True)
class Event:
    status: str  # a word or two; empty for a message that only shows that the agent is alive
    text: str = ""
    details: tuple[str, ...] = ()
    fraction: float | None = None  # how much of a long step is done


def to_journal(event: Event) -> None:
    if event.status != PROGRESS:
        print("\n  ".join([f"{event.status}: {event.text}", *event.details]), flush=True)


_listener: Callable[[Event], None] = to_journal
abandoned = threading.Event()  # set when the operator has disconnected


def listen(listener: Callable[[Event], None]) -> None:
    global _listener
    _listener = listener


def report(
    status: str, text: str = "", details: tuple[str, ...] = (), fraction: float | None = None
) -> None:
    _listener(Event(status, text, details, fraction))


class Reminder:
    """Reports from inside a loop, at most once in `every` seconds.

    Given a fraction, it adds the time left, and also moves a progress bar at each per cent.
    """

    def __init__(
        self,
        status: str,
        every: float = 10,
        first_after: float | None = None,
        to: Callable[[Event], None] | None = None,
    ) -> None:
        self._status, self._every, self._send = (
            status,
            every,
            to or (lambda event: _listener(event)),
        )
        self._due = clock.monotonic() + (every if first_after is None else first_after)
        self._first: tuple[float, float] | None = None  # a time, and the fraction then
        self._shown = -1.0

    def __call__(self, text: str, fraction: float | None = None) -> None:
        now = clock.monotonic()
        if fraction is not None:
            started, done_before = self._first = self._first or (now, fraction)
            if fraction > done_before and now > started + 1:
                left = (now - started) * (1 - fraction) / (fraction - done_before)
                text = f"about {duration(left)} left; {text}"
        if now >= self._due:
            self._due = now + self._every
            self._send(Event(self._status, text, fraction=fraction))
        elif fraction is not None and fraction >= self._shown + 0.01:
            self._shown = fraction
            self._send(Event(PROGRESS, text, fraction=fraction))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
