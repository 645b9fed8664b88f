"""The latest verdict, from whichever command probed the server last."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..clock import Moment
from ..verdict import Verdict
from . import models, store
from .cards import CardMemory

FILE = "standing.json"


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
    cards: tuple[CardMemory, ...] = ()
    last_right: Moment | None = None  # when it was last `ok`


@dataclass(frozen=True)
class Summary:
    verdict: Verdict
    age: float


def load(model: str = "") -> LastVerdict | None:
    return store.load(store.RUNTIME / models.file(model, FILE), LastVerdict)


def save(last: LastVerdict, model: str, served: Collection[str]) -> None:
    """Save a model's verdict, and forget those of models that are not served now."""
    store.save(store.RUNTIME / models.file(model, FILE), last)
    for gone in each().keys() - served:
        (store.RUNTIME / models.file(gone, FILE)).unlink(missing_ok=True)


def each() -> dict[str, LastVerdict]:
    """Return the latest verdict on each model. A server's only model has the empty name."""
    found = {model: load(model) for model in ("", *models.having(FILE))}
    return {model: last for model, last in found.items() if last}


def overall() -> LastVerdict | None:
    """Return the latest verdict on the server's worst model."""
    named = [replace(last, verdict=last.verdict.about(model)) for model, last in each().items()]
    return min(named, key=lambda last: last.verdict.rank, default=None)


def summary() -> Summary | None:
    return Summary(last.verdict, last.at.age() or 0) if (last := overall()) else None
