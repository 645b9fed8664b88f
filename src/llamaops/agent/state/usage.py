"""What clients have asked of the server, as counts by day. No text is stored."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta

from .. import clock
from . import releases, store
from .releases import Release

FOLDER = store.STATE / "usage"
KEPT_DAYS = 400
RECENT_DAYS = 30  # whose deepest request is the clients' depth
MAX_SPEEDS = 30  # of each kind
LAST_CRASH = store.RUNTIME / "last-crash.json"
ONE_OUTAGE = 600  # seconds

_writing = threading.Lock()  # the watchdog checks a router's models side by side


@dataclass(frozen=True)
class Counts:
    requests: int = 0  # that were answered
    prompt_tokens: int = 0
    tokens: int = 0
    errors: int = 0  # answers that the server itself could not deliver
    refused: int = 0  # other requests that got an error, which may be their client's fault
    cancelled: int = 0  # requests whose client hung up
    crashes: int = 0  # deaths, hangs and garbage
    with_room: int = 0  # answers whose limit is known to have left room for text
    empty: int = 0  # of those
    follow_ups: int = 0  # long prompts that continue the last one in their slot
    read_again: int = 0  # of those
    deepest: int = 0  # tokens
    speeds: dict[str, tuple[float, ...]] = field(default_factory=dict)  # by what was timed

    def __add__(self, other: "Counts") -> "Counts":
        names = (it.name for it in fields(self) if it.name not in ("deepest", "speeds"))
        sums = {name: getattr(self, name) + getattr(other, name) for name in names}
        speeds = {
            kind: (*self.speeds.get(kind, ()), *other.speeds.get(kind, ()))[-MAX_SPEEDS:]
            for kind in self.speeds | other.speeds
        }
        return Counts(**sums, deepest=max(self.deepest, other.deepest), speeds=speeds)


@dataclass(frozen=True)
class Usage:
    """The traffic of one model of one release, on one day."""

    day: str
    model: str
    release: int
    image: str  # its ID
    env: str  # a digest of the release's profile
    counts: Counts = field(default_factory=Counts)


@dataclass(frozen=True)
class Day:
    usage: tuple[Usage, ...] = ()


@dataclass(frozen=True)
class LastCrash:
    at: float  # monotonic


def add(model: str, counts: Counts) -> None:
    """Add traffic of the current release. On a full disk it is left out."""
    if release := releases.current():
        with _writing, suppress(OSError):
            _add(release, model, counts)


def add_crash(model: str) -> None:
    """Count a crash or a hang, unless it is part of the same outage as the last one."""
    now, last = clock.monotonic(), store.load(LAST_CRASH, LastCrash)
    if not last or now - last.at >= ONE_OUTAGE:
        store.save(LAST_CRASH, LastCrash(now))
        add(model, Counts(crashes=1))


def _add(release: Release, model: str, counts: Counts) -> None:
    key = Usage(_day(0), model, release.number, release.image.id, store.digest(release.env))
    path = FOLDER / f"{key.day}.json"
    today = (store.load(path, Day) or Day()).usage
    same = [it for it in today if replace(it, counts=Counts()) == key]
    others = [it for it in today if it not in same]
    store.save(path, Day((*others, replace(key, counts=total(same) + counts))))
    if not today:
        _thin_out()


def _thin_out() -> None:
    """Delete the oldest days. The speeds are most of a file, and only probation reads them."""
    paths = sorted(FOLDER.glob("*.json"))
    for path in paths[:-KEPT_DAYS]:
        path.unlink()
    for path in paths[-KEPT_DAYS:-RECENT_DAYS]:
        day = store.load(path, Day) or Day()
        if any(it.counts.speeds for it in day.usage):
            bare = (replace(it, counts=replace(it.counts, speeds={})) for it in day.usage)
            store.save(path, Day(tuple(bare)))


def of_last(days: int) -> list[Usage]:
    """List the traffic of so many days, today included, oldest first."""
    first = _day(days - 1)
    paths = (path for path in sorted(FOLDER.glob("*.json")) if path.stem >= first)
    return [usage for path in paths for usage in (store.load(path, Day) or Day()).usage]


def total(usage: Iterable[Usage]) -> Counts:
    return sum((it.counts for it in usage), Counts())


def depths() -> dict[str, int]:
    """Return the tokens of each model's deepest request of late."""
    recent = of_last(RECENT_DAYS)
    models = {it.model for it in recent}
    return {name: max(it.counts.deepest for it in recent if it.model == name) for name in models}


def _day(days_ago: int) -> str:
    return (clock.now() - timedelta(days=days_ago)).date().isoformat()
