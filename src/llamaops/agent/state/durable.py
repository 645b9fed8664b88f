"""State that survives a reboot, and can still be written on a full disk.

Each document is saved in /run as well as in /var/lib. The copy in /run lasts until the next boot.
"""

from contextlib import suppress
from typing import TypeVar

from . import disk, store

T = TypeVar("T")


def load(name: str, cls: type[T]) -> T | None:
    return store.load(store.RUNTIME / name, cls) or store.load(store.STATE / name, cls)


def save(name: str, value: object) -> None:
    store.save(store.RUNTIME / name, value)
    with suppress(OSError):
        disk.make_room()
        store.save(store.STATE / name, value, mirrored=True)


def delete(name: str) -> None:
    for path in (store.mirror(store.STATE / name), store.STATE / name, store.RUNTIME / name):
        path.unlink(missing_ok=True)
