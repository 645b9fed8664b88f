"""The files that a profile names on the operator's machine, as `local:PATH`."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from llamaops.agent.errors import refusal
from llamaops.agent.models import quants
from llamaops.agent.models.integrity import UPLOADS, upload_folder
from llamaops.agent.profile.keys import FILE_KEYS
from llamaops.agent.profile.types import LOCAL, MODELS_MOUNT
from llamaops.agent.system.files import read_text, write_text
from llamaops.config.files import shown


@dataclass(frozen=True)
class Upload:
    source: Path
    path: str  # within the models folder. It holds a checksum, so each release keeps its own file
    sha256: str


def resolve(values: dict[str, str], profile: Path) -> tuple[dict[str, str], tuple[Upload, ...]]:
    """Return the values with each local file's path on the node, and the files to upload."""
    resolved, uploads = dict(values), list[Upload]()
    for key in (key for key in FILE_KEYS if values.get(key, "").startswith(LOCAL)):
        first = profile.parent / os.path.expanduser(values[key].removeprefix(LOCAL))  # noqa: PTH111
        files = [Path(shard) for shard in quants.shards(str(first))]
        if missing := [file for file in files if not file.is_file()]:
            hint = "Give its path from the profile's folder, or an absolute one."
            raise refusal(shown(profile), f"{key}: there is no file {shown(missing[0])}", hint)
        sums = [_checksum(file) for file in files]
        folder = f"{UPLOADS}/{upload_folder(sums)}"
        paths = [f"{folder}/{_plain(file.name)}" for file in files]
        uploads += map(Upload, files, paths, sums)
        resolved[key] = f"{MODELS_MOUNT}/{paths[0]}"
    return resolved, tuple(uploads)


def stands_for(written: str | None, value: str | None) -> bool:
    """Return whether a value is the node's path for a file that was written as `local:PATH`."""
    is_upload = (value or "").startswith(f"{MODELS_MOUNT}/{UPLOADS}/")
    return is_upload and (written or "").startswith(LOCAL)


def _plain(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII)


def _checksum(file: Path) -> str:
    """Return a file's SHA-256. It is cached, since every command reads every profile."""
    status = file.stat()
    identity = f"{file.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = home / "llamaops/checksums" / hashlib.sha256(os.fsencode(identity)).hexdigest()
    if checksum := read_text(cache):
        return checksum
    with file.open("rb") as opened:
        checksum = hashlib.file_digest(opened, "sha256").hexdigest()
    with suppress(OSError):
        write_text(cache, checksum)
    return checksum
