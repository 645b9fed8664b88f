"""The model files that llamaops has downloaded. `prune` removes no others."""

from dataclasses import dataclass
from pathlib import Path

from ..state import store

FILE = store.STATE / "downloaded.json"


@dataclass(frozen=True)
class Downloaded:
    blobs: tuple[str, ...] = ()  # within the models folder


def blobs(models: Path) -> list[Path]:
    return [models / blob for blob in _load()]


def add(models: Path, blob: Path) -> None:
    if (name := str(blob.relative_to(models))) not in (known := _load()):
        store.save(FILE, Downloaded((*known, name)), mirrored=True)


def remove(models: Path, files: tuple[str, ...]) -> None:
    kept = tuple(blob for blob in _load() if str(models / blob) not in files)
    store.save(FILE, Downloaded(kept), mirrored=True)


def _load() -> tuple[str, ...]:
    return (store.load(FILE, Downloaded) or Downloaded()).blobs
