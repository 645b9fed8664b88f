"""Free space, and a reserve of it that lets healing and rollback work on a full disk."""

from contextlib import suppress
from pathlib import Path

from ..system.files import free_space, write_random
from .store import STATE

RESERVE = STATE / "reserve"
RESERVE_SIZE = 32 * 2**20  # enough for the stack's files, a state file and a new container


def existing_parent(path: Path) -> Path:
    """Return the nearest folder that exists. A new `path` would be on its file system."""
    return next(folder for folder in (path, *path.parents) if folder.exists())


def free(path: Path) -> int:
    return free_space(existing_parent(path))


def create_reserve() -> None:
    if not RESERVE.exists() and free(STATE) > 4 * RESERVE_SIZE:
        with suppress(OSError):
            write_random(RESERVE, RESERVE_SIZE)


def make_room() -> None:
    if free(STATE) < RESERVE_SIZE:
        RESERVE.unlink(missing_ok=True)
