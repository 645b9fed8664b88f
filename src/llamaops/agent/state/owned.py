"""The record of what llamaops has put on a host. Whatever is not in it is the operator's.

Each line of the record is an entry, and a later one replaces an earlier one of the same name. Lines
are appended, so threads need no lock. A line that is lost only makes llamaops delete less.
"""

import functools
import itertools
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .. import wire
from ..progress import report
from ..system.files import read_text, sync_file, write_text
from . import ownership, store
from .ownership import Entry, Sort, mark_of

FILE = store.STATE / "owned.jsonl"
SPARE_LINES = 300  # the record is rewritten once it has so many that later ones have replaced


def entries(sort: Sort) -> list[Entry]:
    """List the entries of one sort, oldest first."""
    return [entry for entry in _load().values() if entry.sort == sort]


def add(sort: Sort, name: str | Path, mark: str | None = "", source: str = "") -> None:
    """Record something. A full disk loses the entry, but does not fail a rollback."""
    entry, known = Entry(sort, str(name), mark, source), _load()
    if known.get(_key(entry), Entry(sort, str(name), None)) == entry:
        return
    with suppress(OSError):
        store.STATE.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (text := read_text(FILE)) is None or text.count("\n") > len(known) + SPARE_LINES:
            write_text(FILE, "".join(map(_line, known.values())), 0o600)
        with FILE.open("a") as file:
            file.write(_line(entry))
            sync_file(file)


def forget(sort: Sort, name: str | Path) -> None:
    add(sort, name, None)


def has(path: Path) -> bool:
    """Return whether llamaops has put a file here. It may have been edited since."""
    return _key(Entry("file", str(path))) in _load()


def is_untouched(path: Path) -> bool:
    entry = _load().get(_key(Entry("file", str(path))))
    return entry is not None and entry.mark == mark_of(path)


def add_file(path: Path, text: str) -> None:
    add("file", path, store.digest(text))


def write(path: Path, text: str, mode: int = 0o644) -> None:
    """Write a file, or the file that a link leads to. One that llamaops did not write is backed up.

    A file that is the operator's and has this text already stays the operator's.
    """
    target = path.resolve()
    if read_text(target) != text:
        _back_up_unless_ours(target)
        add_file(target, text)
    write_text(target, text, mode)


def link(path: Path, target: str) -> None:
    """Make a link. Whatever else of the operator's has its name is moved aside."""
    if path.resolve() == (path.parent / target).resolve():
        return
    if (path.is_symlink() or path.exists()) and not (path.is_symlink() and is_untouched(path)):
        names = (Path(f"{path}.{number}.bak") for number in itertools.count(1))
        free = next(name for name in names if not name.is_symlink() and not name.exists())
        report("kept", f"{path} as {path.rename(free)}")
    add("file", path, f"-> {target}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def remove(path: Path) -> None:
    """Remove a file or a link. It is backed up unless it is as llamaops wrote it."""
    _back_up_unless_ours(path)
    path.unlink(missing_ok=True)
    store.forget_written(path)
    forget("file", path)


def _back_up_unless_ours(path: Path) -> None:
    if path.is_file() and not is_untouched(path):
        report("kept", f"the earlier {path} as {store.back_up(path)}")


def _load() -> dict[tuple[str, str], Entry]:
    if (text := read_text(FILE)) is None:
        return {_key(entry): entry for entry in ownership.of_version_0_1()}
    found: dict[tuple[str, str], Entry] = {}
    resolve = functools.cache(_resolved)  # most files share a few folders
    for entry in filter(None, map(_entry, text.splitlines())):
        key = _key(entry, resolve)
        found.pop(key, None)
        if entry.mark is not None:
            found[key] = entry
    return found


@functools.lru_cache(maxsize=1024)
def _entry(line: str) -> Entry | None:
    return store.loads(line, Entry, FILE)


def _resolved(folder: str) -> str:
    return str(Path(folder or "/").resolve())


def _key(entry: Entry, resolve: Callable[[str], str] = _resolved) -> tuple[str, str]:
    """A folder may have been moved, with a link left in its place."""
    if entry.sort not in ("file", "model"):
        return entry.sort, entry.name
    folder, _, name = entry.name.rpartition("/")
    return entry.sort, f"{resolve(folder)}/{name}"


def _line(entry: Entry) -> str:
    """The newline comes first, so that a torn line damages no other."""
    return "\n" + json.dumps({"format": store.FORMAT, **wire.encode(entry)})
