"""The history: who changed what and when, and the outcome. Each entry is one line of JSON."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from .. import clock, wire
from ..system.files import read_text, sync_file, write_text
from . import store

FILE = store.STATE / "history.jsonl"
MAX_ENTRIES = 1000


def now() -> str:
    return clock.now().isoformat(timespec="seconds")


@dataclass(frozen=True)
class Entry:
    who: str
    action: str
    outcome: str
    release: int | None = None
    profile: str = ""
    image: str = ""
    speed: float | None = None
    downtime: float | None = None  # seconds from the stop until a model was loaded again
    reason: str = ""
    time: str = field(default_factory=now)


def add(entry: Entry) -> None:
    """Append an entry. A full disk loses the entry, but does not fail the change."""
    with suppress(OSError):
        lines = _lines()
        if len(lines) >= 2 * MAX_ENTRIES:
            write_text(FILE, "\n".join(lines[-MAX_ENTRIES:]), 0o600)
        with FILE.open(
            "a"
        ) as file:  # the newline comes first, so that a torn line damages no other
            file.write("\n" + json.dumps({"format": store.FORMAT, **wire.encode(entry)}))
            sync_file(file)


def entries() -> list[Entry]:
    """List the entries, oldest first."""
    return [entry for line in _lines() if (entry := store.loads(line, Entry, FILE))]


def _lines() -> list[str]:
    return (read_text(FILE) or "").splitlines()
