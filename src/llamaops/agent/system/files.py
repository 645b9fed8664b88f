"""Reading, writing and locking files, so that a power cut never leaves one half written."""

import os
from pathlib import Path
from typing import IO, Any


def read_text(path: Path) -> str | None:
    """Return a file's text, byte for byte, or None if there is no such file."""
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_text(
    path: Path, text: str, mode: int | None = 0o644, *, follow_link: bool = True
) -> None:
    """Replace a file in one step that survives a power cut. /etc/pve needs `mode=None`."""
    path = path.resolve() if follow_link else path
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.tmp.{os.getpid()}")
    try:
        with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if mode is not None:
                temporary.chmod(mode)
            file.write(text.encode(errors="surrogateescape"))
            sync_file(file)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_file(file: IO[Any]) -> None:
    file.flush()
    os.fsync(file.fileno())


def sync_all() -> None:
    os.sync()


def sync_folder(folder: Path) -> None:
    if not hasattr(os, "O_DIRECTORY"):  # Windows cannot open a folder
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def try_flock(file: IO[str], *, shared: bool) -> bool:
    import fcntl  # here, since the operator's machine imports this module and may have none

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_blocked(device: str) -> bool:
    """Return whether opening a device file is forbidden. `stat` does not show a guest's device rules."""
    try:
        os.close(os.open(Path(device), os.O_RDWR))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def rewrite(path: Path, text: str) -> None:
    """Replace the text of a file that exists, and keep its mode and owner."""
    before = path.stat()
    write_text(path, text, before.st_mode & 0o7777)
    os.chown(path, before.st_uid, before.st_gid)


def write_random(path: Path, size: int) -> None:
    """Fill a file with random bytes. ZFS would compress zeros, which would then reserve no space."""
    path.write_bytes(os.urandom(size))


def free_space(folder: Path) -> int:
    volume = os.statvfs(folder)
    return volume.f_bavail * volume.f_frsize
