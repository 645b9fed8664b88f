"""A file that is being downloaded: which of its bytes are missing, and its checksum at the end.

A download writes at several places at once. So its file has its full size from the start, and a
record beside it lists the gaps. A file that llama-server or an upload began has no gaps: it is
complete up to its end.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ..errors import refusal
from ..progress import Reminder
from ..state import store
from ..system.files import sync_file, sync_folder


@dataclass
class Gap:
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class MissingParts:
    gaps: tuple[Gap, ...]


class PartialFile:
    def __init__(self, target: Path) -> None:
        self.target = target
        self.plain = target.with_name(f"{target.name}.downloadInProgress")  # llama-server's name
        self.path = target.with_name(f"{target.name}.partial")  # which llama-server must not resume
        self._record = target.with_name(f"{target.name}.gaps")

    @property
    def files(self) -> tuple[Path, ...]:
        return self.plain, self.path, self._record

    def gaps(self, size: int) -> list[Gap]:
        record = store.load(self._record, MissingParts)
        if record and size_of(self.path) == size:
            return list(record.gaps)
        return [Gap(min(size_of(self.plain), size), size)]

    def begin(self, size: int) -> list[Gap]:
        """Create the file, or continue the one that is there. Return its gaps."""
        store.save(self._record, MissingParts(tuple(gaps := self.gaps(size))))
        if size_of(self.path) != size and self.plain.exists():
            self.plain.replace(self.path)
        with self.path.open("ab") as file:
            file.truncate(size)
        return gaps

    def save(self, gaps: list[Gap]) -> None:
        """Record the gaps. What is not in them reaches the disk first."""
        record = MissingParts(tuple(Gap(it.start, it.end) for it in gaps if it))
        with self.path.open("ab") as file:
            sync_file(file)
        store.save(self._record, record)

    def finish(self, complete: Path, found: str, expected: str, name: str) -> None:
        """Give a file its final name if it has the expected checksum, and otherwise delete it."""
        if found == expected:
            with complete.open("ab") as file:
                sync_file(file)
            complete.replace(self.target)
            sync_folder(self.target.parent)
        for path in self.files:
            path.unlink(missing_ok=True)
        if found != expected:
            raise refusal(
                name, "the transferred file does not match its checksum", "Run this again."
            )


def size_of(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def sha256_of(path: Path) -> str:
    digest, remind = hashlib.sha256(), Reminder("checking")
    with path.open("rb") as file:
        while piece := file.read(2**22):
            digest.update(piece)
            remind("verifying the checksum", file.tell() / path.stat().st_size)
    return digest.hexdigest()
