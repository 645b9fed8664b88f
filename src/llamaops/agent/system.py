"""The host's files, memory and clock."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO


def read_text(path: Path) -> str | None:
    """A file's text, byte for byte, or None if there is no such file."""
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_text(path: Path, text: str, mode: int | None = 0o644) -> None:
    """Replace a file in one step that survives a power cut. /etc/pve needs `mode=None`."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.tmp.{os.getpid()}")
    try:
        with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(text.encode(errors="surrogateescape"))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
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


def assignments(entries: Iterable[str]) -> dict[str, str]:
    """From entries of the form NAME=VALUE, as in an environment."""
    return dict(entry.partition("=")[::2] for entry in entries)


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


@dataclass(frozen=True)
class Moment:
    """A point in time that a jump of the wall clock does not move."""

    boot: str
    seconds: float

    @staticmethod
    def now() -> "Moment":
        return Moment(boot_id(), time.monotonic())

    def age(self) -> float | None:
        """Seconds since then, or None if the host has rebooted meanwhile."""
        return time.monotonic() - self.seconds if self.boot == boot_id() else None


def polling(seconds: float, every: float) -> Iterator[float]:
    """Yield the time left: at once, and then at intervals until there is none."""
    deadline = time.monotonic() + seconds
    yield seconds
    while time.monotonic() + every < deadline:
        time.sleep(every)
        yield max(deadline - time.monotonic(), every)


def memory() -> dict[str, int]:
    """The fields of /proc/meminfo, in bytes."""
    fields = re.findall(r"^(\w+):\s+(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return {name: int(kib) * 1024 for name, kib in fields}
