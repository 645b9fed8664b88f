"""Finding and reading the operator's files."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from llamaops.agent.errors import refusal

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the shipped files inside the package; a checkout has them at its top.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]


@dataclass(frozen=True)
class Folder:
    """The operator's folder. A file in it overrides the shipped file of the same name."""

    inventory: Path  # the folder that holds the inventory
    file: str = ""  # the inventory's name, unless it is all of that folder

    @property
    def root(self) -> Path:
        return self.inventory.parent if self.inventory.name == "inventory" else self.inventory

    def search(self, kind: str) -> list[Path]:
        """List where `templates` or `roles` are looked for, with the operator's folders first."""
        return [root / kind for root in dict.fromkeys([self.inventory, self.root, SHIPPED])]

    def profiles(self) -> dict[str, Path]:
        folders = (SHIPPED / "inventory/profiles", self.inventory / "profiles")
        files = (file for folder in folders for file in folder.glob("[!.]*.[eE][nN][vV]"))
        return dict(sorted({file.stem: file for file in files}.items()))


def folder_of(inventory: Path) -> Path:
    """Return the folder of an inventory, which is a file or a folder of files."""
    return inventory if inventory.is_dir() else inventory.parent


def typed(text: str) -> Path:
    """Make a path that the operator typed absolute, without resolving its links."""
    return Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111 (~nobody stays)


def shown(path: Path) -> str:
    """Format a path as the operator would type it."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def read_text(path: Path, limit_kib: int) -> str:
    """Read a file in UTF-8, or in the UTF-16 that Notepad writes, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(limit_kib * 1024 + 1)
    except OSError as error:
        raise refusal(shown(path), f"cannot be read: {error.strerror}", "Check the path.") from None
    if len(data) > limit_kib * 1024:
        raise refusal(
            shown(path), f"is larger than {limit_kib} KiB", "Check that this is the right file."
        )
    try:
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refusal(
            f"{shown(path)}:{line}", "this line is not UTF-8", "Save the file as UTF-8."
        ) from None


def spelled(name: str, known: Iterable[str]) -> str:
    """Return the known name that equals this one apart from letter case.

    Otherwise return it unchanged.
    """
    alike = [other for other in known if _folded(other) == _folded(name)]
    return alike[0] if len(alike) == 1 else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores an accent apart
