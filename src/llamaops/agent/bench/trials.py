"""The saved results of `tune`'s candidates, so that a sweep can be resumed."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..profile import dotenv
from ..state import history, releases, store
from .results import Benchmark

FOLDER = store.STATE / "trials"
MAX_TRIALS = 500


@dataclass(frozen=True)
class Trial:
    failure: str  # empty if the candidate passed the gate and survived a full context
    benchmark: Benchmark | None = None
    time: str = field(default_factory=history.now)


def save(env: str, trial: Trial) -> None:
    """Save a trial, unless a request failed on a healthy server.

    That may be chance, so it is retried.
    """
    if trial.failure and trial.benchmark and not any(it.spoiled for it in trial.benchmark.levels):
        return
    with suppress(OSError):
        store.save(_path(env), trial)
        for old in sorted(FOLDER.glob("*.json"), key=lambda path: path.stat().st_mtime)[
            :-MAX_TRIALS
        ]:
            old.unlink()


def load(envs: list[str]) -> list[Trial | None]:
    return [store.load(_path(env), Trial) for env in envs]


def delete(envs: list[str]) -> None:
    for env in envs:
        _path(env).unlink(missing_ok=True)


def _path(env: str) -> Path:
    """Name a trial's file after its values, its build and its Compose file."""
    release = releases.current()
    return FOLDER / f"{store.digest(repr((dotenv.values(env), release and release.compose)))}.json"
