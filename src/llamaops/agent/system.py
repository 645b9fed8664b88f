"""The host's programs, files and clock."""

import os
import shlex
import subprocess
import time
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from .errors import Exit, Failure, Problem

# Nothing is inherited: a variable of the calling shell would beat the stack's .env in Compose.
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "LC_ALL": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}
TIMED_OUT, NOT_FOUND = 124, 127
ANY_STATUS = range(-64, 256)


@dataclass(frozen=True)
class Ran:
    status: int
    out: str
    err: str

    def tail(self, lines: int = 12) -> tuple[str, ...]:
        return tuple((self.out + self.err).strip().splitlines()[-lines:])


def run(*argv: str | Path, timeout: float = 60, accept: Container[int] = (0,)) -> Ran:
    """Run a program with no shell. Any status but those accepted is a Failure."""
    try:
        process = subprocess.Popen(
            argv,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        output = process.communicate(timeout=timeout)
        ran = Ran(process.returncode, *output)
    except FileNotFoundError:
        ran = Ran(NOT_FOUND, "", f"{argv[0]} is not installed")
    except subprocess.TimeoutExpired:
        process.kill()  # and no waiting: a process stuck in the GPU driver never ends
        ran = Ran(TIMED_OUT, "", f"it did not end within {timeout:.0f} s")
    if ran.status not in accept:
        cause, hint = f"exited {ran.status}", "Mend what it reports, and run this again."
        raise Failure(
            Exit.CHECK_FAILED, Problem(shlex.join(map(str, argv)), cause, hint, ran.tail())
        )
    return ran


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
