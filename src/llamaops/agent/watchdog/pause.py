"""A pause of the watchdog. It always ends by itself."""

from dataclasses import dataclass

from ..progress import report
from ..system import clock
from ..system.clock import Moment
from ..systemd import since_boot
from . import keeping

FILE = "pause.json"


@dataclass(frozen=True)
class Pause:
    who: str
    seconds: float
    began: Moment
    began_by_the_clock: float

    def left(self) -> float:
        """Only the wall clock spans a reboot. It may shorten a pause, and cannot stretch one far."""
        if (age := self.began.age()) is None:
            age = max(since_boot(), clock.now().timestamp() - self.began_by_the_clock)
        return self.seconds - age


def begin(who: str, seconds: float) -> None:
    keeping.save(FILE, Pause(who, seconds, Moment.now(), clock.now().timestamp()))


def current() -> Pause | None:
    pause = keeping.load(FILE, Pause)
    return pause if pause and pause.left() > 0 else None


def expire() -> None:
    if (pause := keeping.load(FILE, Pause)) and pause.left() <= 0:
        end()
        report("resumed", f"the pause by {pause.who} has run out")


def end() -> None:
    keeping.forget(FILE)
