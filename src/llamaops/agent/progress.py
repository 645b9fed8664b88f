"""What the agent says while it works: to the operator, or to the journal when systemd runs it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from . import clock


@dataclass(frozen=True)
class Event:
    status: str  # a word or two; none for a bare sign of life
    text: str = ""
    details: tuple[str, ...] = ()


def to_journal(event: Event) -> None:
    print("\n  ".join([f"{event.status}: {event.text}", *event.details]), flush=True)


_listener: Callable[[Event], None] = to_journal
abandoned = threading.Event()  # the operator has gone, so whatever only watches can end


def listen(listener: Callable[[Event], None]) -> None:
    global _listener
    _listener = listener


def report(status: str, text: str = "", details: tuple[str, ...] = ()) -> None:
    _listener(Event(status, text, details))


class Reminder:
    """Reports from inside a loop, at most once in so many seconds."""

    def __init__(self, status: str, every: float = 10) -> None:
        self._status, self._every = status, every
        self._due = clock.monotonic() + every

    def __call__(self, text: str) -> None:
        if clock.monotonic() >= self._due:
            self._due = clock.monotonic() + self._every
            report(self._status, text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
