"""Free space, and a reserve of it that lets healing and rollback work on a full disk."""

import os
from contextlib import suppress
from pathlib import Path

from .store import STATE

RESERVE = STATE / "reserve"
RESERVE_SIZE = 32 * 2**20  # enough for the stack's files, a state file and a new container


def nearest(path: Path) -> Path:
    """The folder on whose file system a new `path` would be made."""
    return next(folder for folder in (path, *path.parents) if folder.exists())


def free(path: Path) -> int:
    volume = os.statvfs(nearest(path))
    return volume.f_bavail * volume.f_frsize


def keep_reserve() -> None:
    if not RESERVE.exists() and free(STATE) > 4 * RESERVE_SIZE:
        with suppress(OSError):
            RESERVE.write_bytes(os.urandom(RESERVE_SIZE))  # ZFS would compress zeros away


def make_room() -> None:
    if free(STATE) < RESERVE_SIZE:
        RESERVE.unlink(missing_ok=True)
