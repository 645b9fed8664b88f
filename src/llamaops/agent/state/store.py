"""Reading and writing the agent's own files on a host. Each document has a format version.

A reader ignores fields that it does not know, and refuses a newer format. So a new field needs a
new format only if an older agent would do harm without it. The agent of version 0.1.0 treats an
unknown field as damage, so the files that it reads in /var/lib get no new fields in format 1.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from .. import wire
from ..errors import refusal
from ..system.files import read_text, write_text

T = TypeVar("T")

FORMAT = 1
STATE = Path("/var/lib/llamaops")
BACKUPS = STATE / "backups"
WRITTEN = STATE / "written"  # to tell which side has edited a file that `sync` copies
RUNTIME = Path("/run/llamaops")  # gone at reboot, and writable on a full disk


def dumps(value: object) -> str:
    return json.dumps({"format": FORMAT, **wire.encode(value)}, indent=1) + "\n"


def save(path: Path, value: object, *, mirrored: bool = False) -> None:
    """Write a document. A mirrored one gets a second copy, and survives damage to either."""
    write_text(path, dumps(value), 0o600)
    if mirrored:
        try:
            write_text(mirror(path), dumps(value), 0o600)
        except OSError:  # the document is saved, and only lacks its copy
            with suppress(OSError):
                mirror(path).unlink()


def load(path: Path, cls: type[T]) -> T | None:
    """Read a document; None if it is missing or damaged. A newer format is refused."""
    for copy in (path, mirror(path)):
        with suppress(OSError):
            if document := loads(read_text(copy) or "", cls, copy):
                return document
    return None


def loads(text: str, cls: type[T], source: Path) -> T | None:
    try:
        document = json.loads(text)
        if (version := document.pop("format")) > FORMAT:
            cause = f"a newer llamaops wrote this (format {version}; this one reads {FORMAT})"
            raise refusal(str(source), cause, "Upgrade llamaops, and run deploy.")
        return wire.decode(cls, document, strict=False)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def mirror(path: Path) -> Path:
    return path.with_name(f"{path.name}.copy")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]


def back_up(path: Path) -> Path | None:
    """Keep a copy of a file that is about to be replaced. Equal contents share one copy."""
    if (text := read_text(path)) is None:
        return None
    copy = BACKUPS / f"{path.relative_to('/')}.{digest(text)}"
    write_text(copy, text, 0o600)
    return copy


def last_written(path: Path) -> str | None:
    """Return what llamaops last wrote to a file that operators may also edit on the node."""
    return read_text(WRITTEN / path.relative_to("/"))


def remember_written(path: Path, text: str) -> None:
    write_text(WRITTEN / path.relative_to("/"), text, 0o600)


def forget_written(path: Path) -> None:
    (WRITTEN / path.relative_to("/")).unlink(missing_ok=True)


def versions(path: Path) -> list[str]:
    """Return what llamaops last wrote to a file, and every text that its writes replaced."""
    backups = (BACKUPS / path.parent.relative_to("/")).glob(f"{path.name}.*")
    return [text for text in (last_written(path), *map(read_text, backups)) if text]


def cache_bytecode() -> None:
    """Save the agent's bytecode, so that later commands start sooner.

    Read-only commands do not call this.
    """
    getattr(__spec__.loader, "cache_bytecode", lambda: None)()
