"""A pause of the watchdog. It always ends by itself."""

from dataclasses import dataclass

from .. import clock
from ..clock import Moment
from ..progress import report
from ..state import durable
from ..system.systemd import since_boot

FILE = "pause.json"


@dataclass(frozen=True)
class Pause:
    who: str
    seconds: float
    began: Moment
    began_by_the_clock: float

    def left(self) -> float:
        """Return the seconds left.

        After a reboot this relies on the wall clock, bounded by the uptime.
        """
        if (age := self.began.age()) is None:
            age = max(since_boot(), clock.now().timestamp() - self.began_by_the_clock)
        return self.seconds - age


def begin(who: str, seconds: float) -> None:
    durable.save(FILE, Pause(who, seconds, Moment.now(), clock.now().timestamp()))


def current() -> Pause | None:
    pause = durable.load(FILE, Pause)
    return pause if pause and pause.left() > 0 else None


def expire() -> None:
    if (pause := durable.load(FILE, Pause)) and pause.left() <= 0:
        end()
        report("resumed", f"the pause by {pause.who} has run out")


def end() -> None:
    durable.delete(FILE)
