"""Checking that a model's files are sound: by their headers and sizes, and if in doubt by checksum."""

import hashlib
from pathlib import Path

from .. import gguf
from ..state import owned, store
from ..state.releases import Model
from ..system.files import read_text, write_text
from ..verdict import Cause
from . import quants
from .partial import sha256_of

UPLOADS = "uploads"  # within the models folder
CHECKED = store.RUNTIME / "checksums"  # a folder, with the outcome for each file that was hashed
_MATCHES, _DIFFERS = "matches", "differs"


def damage(models: Path, model: Model, *, hash_again: bool = False) -> Cause | None:
    """Say what is wrong with the first of a model's files that is not sound."""
    for file in model.files:
        if trouble := file_damage(models / file, hash_again=hash_again):
            is_ours = model.commit or file.startswith(f"{UPLOADS}/")
            fix = (
                "Run restart, which fetches it again." if is_ours else "Put a complete copy there."
            )
            return Cause(f"{models / file} {trouble}", fix)
    return None


def file_damage(path: Path, *, hash_again: bool = False) -> str:
    """Say what is wrong with a file, if anything."""
    try:
        if not _is_whole(path):
            return "is cut short"
        return (
            "" if _has_its_checksum(path.resolve(), hash_again) else "does not match its checksum"
        )
    except gguf.Damaged as error:
        return f"is damaged: {error}"
    except OSError as error:
        return f"cannot be read: {error.strerror}"


def upload_folder(checksums: list[str]) -> str:
    """Name the folder of an upload, from the SHA-256 of each of its shards."""
    return hashlib.sha256("".join(checksums).encode()).hexdigest()[:16]


def _is_whole(path: Path) -> bool:
    """A header of an unknown version is left for the server to judge."""
    with path.open("rb") as file:
        try:
            return gguf.read(file, path.stat().st_size).is_whole
        except gguf.Damaged:
            raise
        except ValueError:
            return True


def _has_its_checksum(file: Path, hash_again: bool) -> bool:
    """Hashing takes a minute for a large model, so it is done only on request or after a write.

    A file is renamed into its folder once it is complete. If it is newer than that, it was written to.
    """
    known = read_text(_outcome_of(file))
    was_written = known is None and file.stat().st_mtime_ns > file.parent.stat().st_mtime_ns
    if known != _DIFFERS and (hash_again or was_written) and _is_ours(file):
        store.RUNTIME.mkdir(mode=0o700, exist_ok=True)
        # A download is named by its checksum, and an upload's folder by those of all its shards.
        if file.parents[1].name == UPLOADS:
            files = [Path(shard) for shard in quants.shards(str(file))]
            is_sound = upload_folder(list(map(sha256_of, files))) == file.parent.name
        else:
            files, is_sound = [file], sha256_of(file) == file.name
        known = _MATCHES if is_sound else _DIFFERS
        for each in files:
            write_text(_outcome_of(each), known)
    return known != _DIFFERS


def _is_ours(file: Path) -> bool:
    """The operator may have changed a model of their own on purpose."""
    return any(Path(entry.name).resolve() == file for entry in owned.entries("model"))


def _outcome_of(file: Path) -> Path:
    status = file.stat()
    return CHECKED / store.digest(f"{file} {status.st_size} {status.st_mtime_ns}")
