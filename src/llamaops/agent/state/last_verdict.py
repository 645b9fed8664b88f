"""The latest verdict, from whichever command probed the server last."""

from dataclasses import dataclass

from ..clock import Moment
from ..verdict import Verdict
from . import store

FILE = store.RUNTIME / "standing.json"


@dataclass(frozen=True)
class LastProbe:
    """The server's counters just after a probe. If they change, there was real traffic."""

    at: Moment
    decodes: float | None
    task: int | None


@dataclass(frozen=True)
class LastVerdict:
    verdict: Verdict
    at: Moment
    speed: float | None
    start: str = ""  # the container's start time
    asked: LastProbe | None = None  # the last probe since that start
    prompt_speed: float = 0  # when it was last healthy


@dataclass(frozen=True)
class Summary:
    verdict: Verdict
    age: float


def load() -> LastVerdict | None:
    return store.load(FILE, LastVerdict)


def save(standing: LastVerdict) -> None:
    store.save(FILE, standing)


def summary() -> Summary | None:
    return Summary(last.verdict, last.at.age() or 0) if (last := load()) else None
