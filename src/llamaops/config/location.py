"""Which inventory a command uses."""

import os
from dataclasses import dataclass
from pathlib import Path

from llamaops.config.files import Folder, folder_of, typed

DEFAULT, FALLBACK = "inventory/hosts.yml", "inventory/lab.yml"
ALSO_TRIED = ("inventory/hosts.yaml", "inventory/hosts.ini", "inventory/hosts")


@dataclass(frozen=True)
class Location:
    path: Path
    is_fallback: bool = False

    @property
    def folder(self) -> Folder:
        return Folder(folder_of(self.path))


def locate(option: str | None) -> Location:
    """Find the inventory. It need not exist, since the offline commands only use its folder."""
    if named := option or os.environ.get("LLAMAOPS_INVENTORY"):
        return Location(typed(named))
    for folder in (Path.cwd(), *Path.cwd().parents):  # upward, as Invoke looks for tasks.py
        for name in (DEFAULT, *ALSO_TRIED, FALLBACK):
            if (folder / name).exists():
                return Location(folder / name, name == FALLBACK)
    return Location(Path.cwd() / DEFAULT)
