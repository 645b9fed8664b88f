"""Reading the time, and waiting."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path


def monotonic() -> float:
    """Return seconds for measuring a duration. Unlike the wall clock, this never jumps."""
    return time.monotonic()


def now() -> datetime:
    """Return the wall clock, in UTC."""
    return datetime.fromtimestamp(time.time(), timezone.utc)


def sleep(seconds: float) -> None:
    time.sleep(seconds)


def polling(seconds: float, every: float) -> Iterator[float]:
    """Yield the time left: at once, and then at intervals until there is none."""
    deadline = monotonic() + seconds
    yield seconds
    while monotonic() + every < deadline:
        sleep(every)
        yield max(deadline - monotonic(), every)


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


@dataclass(frozen=True)
class Moment:
    """A point in time that a jump of the wall clock does not move."""

    boot: str
    seconds: float

    @staticmethod
    def now() -> "Moment":
        return Moment(boot_id(), monotonic())

    def age(self) -> float | None:
        """Return the seconds since then, or None if the host has rebooted."""
        return monotonic() - self.seconds if self.boot == boot_id() else None
