"""Receiving a file from the operator's machine, with resume and a checksum."""

import base64
from pathlib import Path

from ..errors import refusal
from ..progress import size
from ..state import disk, owned
from . import integrity
from .partial import PartialFile, sha256_of


def begin(models: str, path: str, length: int) -> int | None:
    """Return how many of a file's bytes are here already, or None if the file is complete."""
    target = Path(models, path)
    if target.is_file() and target.stat().st_size == length and not damaged(models, [path]):
        return None
    partial = PartialFile(target).plain
    received = partial.stat().st_size if partial.exists() else 0
    if (free := disk.free(target)) < length - received:
        cause = (
            f"not enough disk space: {size(length - received)} is needed, and {size(free)} is free"
        )
        raise refusal(models, cause, "Run prune, or grow the disk.")
    owned.add("model", target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    return received


def damaged(models: str, paths: list[str]) -> list[str]:
    """Return those of these models that were sent, and are no longer sound."""
    sent = (
        path for path in paths if path.lower().endswith(".gguf") and Path(models, path).is_file()
    )
    return [path for path in sent if integrity.file_damage(Path(models, path))]


def append(models: str, path: str, offset: int, encoded: str) -> None:
    with PartialFile(Path(models, path)).plain.open("ab") as file:
        if file.tell() != offset:
            raise refusal(path, "another command is uploading it too", "Run this again after that.")
        file.write(base64.b64decode(encoded))


def finish(models: str, path: str, sha256: str) -> None:
    partial = PartialFile(Path(models, path))
    partial.finish(partial.plain, sha256_of(partial.plain), sha256, partial.target.name)
