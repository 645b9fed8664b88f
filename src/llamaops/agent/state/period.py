"""A stretch of time that an operator has asked for. It lasts through a reboot."""

from dataclasses import dataclass
from datetime import datetime, timezone

from .. import clock
from ..clock import Moment
from ..system.systemd import since_boot


@dataclass(frozen=True)
class Period:
    who: str
    seconds: float
    began: Moment
    began_by_the_clock: float

    @staticmethod
    def from_now(who: str, seconds: float) -> "Period":
        return Period(who, seconds, Moment.now(), clock.now().timestamp())

    def left(self) -> float:
        """Return the seconds left.

        After a reboot this relies on the wall clock, bounded by the uptime.
        """
        if (age := self.began.age()) is None:
            age = max(since_boot(), clock.now().timestamp() - self.began_by_the_clock)
        return self.seconds - age

    def end(self) -> datetime:
        return datetime.fromtimestamp(self.began_by_the_clock + self.seconds, timezone.utc)
