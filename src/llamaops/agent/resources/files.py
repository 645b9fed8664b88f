"""Directories and files."""

import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..errors import Failure, refusal
from ..state import owned, releases, store
from ..system.commands import run
from ..system.files import read_text
from .base import Resource, State, diff


@dataclass(frozen=True)
class _Entry(Resource):
    path: str
    mode: str

    def __post_init__(self) -> None:
        if not self.path.startswith("/"):
            raise ValueError(f"path must be absolute, and is {self.path}")
        if not re.fullmatch(r"[0-7]{4}", self.mode) and (self.mode or self.kind != "directory"):
            raise ValueError(f'mode must be four octal digits such as "0644", and is {self.mode}')

    @property
    def label(self) -> str:
        return self.path

    def _mode(self) -> State:
        """Return the mode on disk, or nothing if the path is absent.

        Refuse something of another kind.
        """
        path = Path(self.path)
        if not path.exists():
            return {}
        if not (path.is_dir() if self.kind == "directory" else path.is_file()):
            raise refusal(self.path, f"is not a {self.kind}", "Move it away, and run this again.")
        return {"mode": f"{stat.S_IMODE(path.stat().st_mode):04o}"}


@dataclass(frozen=True)
class Directory(_Entry):
    kind = "directory"
    mode: str = "0755"  # or empty, for any

    def expected(self) -> State:
        return {"mode": self.mode or "any"}

    def actual(self) -> State:
        found = self._mode()
        return found if self.mode or not found else self.expected()

    def fix(self, actual: State) -> None:
        Path(self.path).mkdir(parents=True, exist_ok=True)
        Path(self.path).chmod(int(self.mode or "0755", 8))


@dataclass(frozen=True)
class File(_Entry):
    kind = "file"
    mode: str = "0644"
    content: str = ""
    # `checksum` is for long or binary files. A `secret` is never shown.
    show: Literal["diff", "checksum", "secret"] = "diff"
    # With `refuse` or `replace`, the written text is recorded, so that a hand edit can be detected.
    edits: Literal["unwatched", "refuse", "replace"] = "unwatched"

    def expected(self) -> State:
        return {"mode": self.mode, **self._describe(self.content)}

    def for_a_look(self) -> "File | Fingerprint":
        """Return an equivalent resource for comparing only, without a long content that is not needed."""
        if self.show != "checksum" or self.edits == "refuse":
            return self
        return Fingerprint(self.path, self.mode, store.digest(self.content))

    def actual(self) -> State:
        path, mode = Path(self.path), self._mode()
        if not mode:
            return {}
        content = read_text(path) or ""
        if self.edits == "refuse" and content not in (self.content, store.last_written(path)):
            if store.last_written(path) is None:
                hint = (
                    "Take it with `sync --pull --include`, or pass --force, which keeps a backup."
                )
                raise refusal(self.path, "is there already, and llamaops did not write it", hint)
            raise hand_edit(path, diff(self.content, content) if self.show == "diff" else [])
        return mode | self._describe(content)

    def fix(self, actual: State) -> None:
        path = Path(self.path)
        is_watched = self.edits != "unwatched"
        if is_watched and read_text(path) != self.content:
            store.back_up(path)  # so that an older version is recognised if it is copied over .env
        owned.write(path, self.content, int(self.mode, 8))
        if is_watched:
            store.remember_written(path, self.content)

    def _describe(self, content: str) -> State:
        if self.show == "secret":
            return {"secret": "as in the inventory" if content == self.content else "different"}
        return {"content": content} if self.show == "diff" else {"checksum": store.digest(content)}


@dataclass(frozen=True)
class Fingerprint(_Entry):
    kind = "fingerprint"
    checksum: str

    def expected(self) -> State:
        return {"mode": self.mode, "checksum": self.checksum}

    def actual(self) -> State:
        return File(self.path, show="checksum").actual()

    def fix(self, actual: State) -> None:
        raise TypeError("a fingerprint can only be compared")


@dataclass(frozen=True)
class Leftovers(Resource):
    """Files that llamaops wrote and no longer wants. One that was edited on the host stays."""

    kind = "leftovers"
    folder: str
    pattern: str
    keep: tuple[str, ...] = ()  # names

    @property
    def label(self) -> str:
        return f"{self.folder}/{self.pattern}"

    def expected(self) -> State:
        return {"content": ""}

    def actual(self) -> State:
        return {"content": "\n".join(path.name for path in self._found())}

    def fix(self, actual: State) -> None:
        for path in self._found():
            if path.suffix == ".timer":
                run("systemctl", "disable", "--now", "--", path.name)
            store.back_up(path)
            owned.remove(path)

    def _found(self) -> list[Path]:
        """A profile that is being served stays too, so that it can be pulled again."""
        paths = [
            it for it in sorted(Path(self.folder).glob(self.pattern)) if it.name not in self.keep
        ]
        served = f"{release.profile}.env" if paths and (release := releases.current()) else ""
        unedited = (it for it in paths if it.is_file() and read_text(it) == store.last_written(it))
        return [it for it in unedited if it.name != served]


def hand_edit(path: Path, changes: list[str]) -> Failure:
    hint = "Keep the edit with `sync --pull`, or overwrite it with --force, which keeps a backup."
    return refusal(str(path), "was edited on the node", hint, changes)
