"""Which inventory a command uses."""

import os
from dataclasses import dataclass
from pathlib import Path

from llamaops.config.files import Folder, typed

DEFAULT, FALLBACK = "inventory/hosts.yml", "inventory/lab.yml"


@dataclass(frozen=True)
class Location:
    path: Path
    is_fallback: bool = False

    @property
    def folder(self) -> Folder:
        return Folder(self.path.parent)


def locate(option: str | None) -> Location:
    """Find the inventory. It need not exist, since the offline commands only use its folder."""
    if named := option or os.environ.get("LLAMAOPS_INVENTORY"):
        path = typed(named)
        return Location(path / "hosts.yml" if path.is_dir() else path)
    for folder in (Path.cwd(), *Path.cwd().parents):  # upward, as Invoke looks for tasks.py
        for name in (DEFAULT, FALLBACK):
            if (folder / name).exists():
                return Location(folder / name, name == FALLBACK)
    return Location(Path.cwd() / DEFAULT)
