"""The watchdog's log: systemd's journal, and a file that is rotated by size."""

import logging
import re
import threading
from contextlib import closing, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from .. import clock, progress
from ..system.files import read_text

LOG = Path("/var/log/llama-gpu-watchdog.log")
MAX_BYTES = 2**20
OLDER_FILES = 3
logging.raiseExceptions = False  # or a failed write prints a traceback
_writing = threading.Lock()


def write(event: progress.Event) -> None:
    if event.status == progress.PROGRESS:
        return
    text = " ".join("; ".join((event.text, *event.details)).split())
    line = f"{clock.now().astimezone():%Y-%m-%dT%H:%M:%S%z} {event.status}: {text}"
    with _writing:
        progress.to_journal(event)
        with (
            suppress(OSError),  # a full disk must not stop a restart
            closing(
                RotatingFileHandler(LOG, "a", MAX_BYTES, OLDER_FILES, errors="replace")
            ) as file,
        ):
            file.emit(logging.makeLogRecord({"msg": line}))


def is_ours(line: str) -> bool:
    """A hand-built watchdog may have written to a file of the same name."""
    return bool(re.match(r"[\d-]{10}T[\d:]{8}[+-]\d{4} [\w -]*: ", line))


def files() -> list[Path]:
    return [LOG, *(LOG.with_name(f"{LOG.name}.{number + 1}") for number in range(OLDER_FILES))]


def last_lines(count: int) -> tuple[str, ...]:
    return tuple((read_text(LOG) or "").splitlines()[-count:])
