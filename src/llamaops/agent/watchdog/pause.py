"""A pause of the watchdog. It always ends by itself."""

from ..progress import report
from ..state import durable
from ..state.period import Period

FILE = "pause.json"


def begin(who: str, seconds: float) -> None:
    durable.save(FILE, Period.from_now(who, seconds))


def current() -> Period | None:
    pause = durable.load(FILE, Period)
    return pause if pause and pause.left() > 0 else None


def expire() -> None:
    if (pause := durable.load(FILE, Period)) and pause.left() <= 0:
        end()
        report("resumed", f"the pause by {pause.who} has run out")


def end() -> None:
    durable.delete(FILE)
