"""The latest verdict, by whoever examined the server last."""

from contextlib import suppress
from dataclasses import dataclass

from . import store
from .probe.examination import Examination
from .probe.verdict import Verdict
from .system import Moment

FILE = store.RUNTIME / "standing.json"


@dataclass(frozen=True)
class Standing:
    verdict: Verdict
    at: Moment
    speed: float | None
    start: str  # the container's start time
    decodes: float | None  # the server's count of work, after any probe: more is real traffic


@dataclass(frozen=True)
class Summary:
    verdict: Verdict
    age: float


def recall() -> Standing | None:
    return store.load(FILE, Standing)


def summary() -> Summary | None:
    return Summary(last.verdict, last.at.age() or 0) if (last := recall()) else None


def remember(examination: Examination) -> None:
    workload = None
    if examination.evidence.answers:
        with suppress(TimeoutError):
            workload = examination.api.workload(2)
    start = examination.container.started_at if examination.container else ""
    decodes = workload.decodes if workload else None
    store.save(
        FILE,
        Standing(examination.verdict, Moment.now(), examination.health().speed, start, decodes),
    )
