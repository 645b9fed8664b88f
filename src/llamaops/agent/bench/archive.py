"""The benchmarks that a node keeps."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..state import store
from .results import Benchmark

FOLDER = store.STATE / "benchmarks"
MAX_RUNS = 20  # for each profile and build


def save(benchmark: Benchmark) -> Benchmark:
    """Give a run its number and save it. On a full disk, return it unsaved."""
    numbers = (int(path.stem) for path in _paths())
    numbered = replace(benchmark, number=1 + max(numbers, default=0))
    with suppress(OSError):
        store.save(FOLDER / f"{numbered.number}.json", numbered)
        alike = [
            old
            for old in list_runs()
            if (old.profile, old.build) == (benchmark.profile, benchmark.build)
        ]
        for old in alike[:-MAX_RUNS]:
            (FOLDER / f"{old.number}.json").unlink()
        return numbered
    return benchmark


def list_runs() -> list[Benchmark]:
    """List the saved runs, oldest first."""
    return [benchmark for path in _paths() if (benchmark := store.load(path, Benchmark))]


def _paths() -> list[Path]:
    numbered = (path for path in FOLDER.glob("*.json") if path.stem.isdecimal())
    return sorted(numbered, key=lambda path: int(path.stem))
