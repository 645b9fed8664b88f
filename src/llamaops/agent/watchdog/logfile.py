"""The watchdog's log: systemd's journal, and a file that is rotated by size."""

import threading
from contextlib import suppress
from pathlib import Path

from .. import clock, progress
from ..system.files import read_text

LOG = Path("/var/log/llama-gpu-watchdog.log")
MAX_BYTES = 2**20
OLDER_FILES = 3
_writing = threading.Lock()


def write(event: progress.Event) -> None:
    with _writing:
        progress.to_journal(event)
        with suppress(OSError):  # a full disk must not stop a restart
            _rotate()
            with LOG.open("a", errors="replace") as file:
                words = " ".join("; ".join((event.text, *event.details)).split())
                file.write(
                    f"{clock.now().astimezone():%Y-%m-%dT%H:%M:%S%z} {event.status}: {words}\n"
                )


def last_lines(count: int) -> tuple[str, ...]:
    return tuple((read_text(LOG) or "").splitlines()[-count:])


def _rotate() -> None:
    if not LOG.exists() or LOG.stat().st_size < MAX_BYTES:
        return
    files = [LOG, *(LOG.with_name(f"{LOG.name}.{age + 1}") for age in range(OLDER_FILES))]
    for older, newer in zip(files[:0:-1], files[-2::-1], strict=True):
        if newer.exists():
            newer.replace(older)
