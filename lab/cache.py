"""Build products, kept until their recipe changes."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.layout import CACHE
from lab.shell import step


def cached(name: str, recipe: list[str | Path], title: str, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills. `recipe` holds the words and files that it depends on."""
    product = CACHE / f"{name}.{_fingerprint(recipe)}"
    with exclusively(name):
        if not product.exists():
            for outdated in CACHE.glob(f"{name}.*"):
                shutil.rmtree(outdated)
            partial = CACHE / f"{name}.partial"
            partial.mkdir()
            with step(title):
                make(partial)
            partial.rename(product)
    return product


@contextmanager
def exclusively(name: str) -> Iterator[None]:
    """Wait until no other lab of this checkout is doing the work of that name."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _fingerprint(recipe: list[str | Path]) -> str:
    digest = hashlib.sha256()
    for part in recipe:
        if isinstance(part, str):
            digest.update(part.encode())
            continue
        for file in sorted(part.rglob("*")) if part.is_dir() else [part]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(bytes(file.relative_to(part.parent)) + file.read_bytes())
    return digest.hexdigest()[:12]
