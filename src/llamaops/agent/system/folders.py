"""Walking, copying, moving and removing folders, and temporary ones."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath


def copy(source: Path, target: Path) -> None:
    """Copy a file or a link, with its mode, times and owner."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)
    os.lchown(target, source.lstat().st_uid, source.lstat().st_gid)


def walk(top: Path, enters: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield the files and links below a folder, sorted. Links are not followed."""
    entries = sorted(top.iterdir()) if top.is_dir() else []
    yield from (entry for entry in entries if entry.is_symlink() or not entry.is_dir())
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink() and enters(entry):
            yield from walk(entry, enters)


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """Create a folder that only root can read, and remove it afterwards."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


def remove(path: Path) -> None:
    """Remove a file, a link, or a folder with all that is in it."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def move_into(folder: Path, parent: Path) -> Path:
    """Move a folder into another, under a name that is free. Return its new path."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = (parent / f"{folder.name}.{number}" for number in itertools.count(1))
    shutil.move(folder, target := next(it for it in names if not it.exists()))
    return target


def summary(paths: Sequence[PurePath], most: int = 20) -> tuple[str, ...]:
    """Name the first few paths, and count the rest."""
    rest = [f"and {len(paths) - most} more"] if len(paths) > most else []
    return *map(str, paths[:most]), *rest
