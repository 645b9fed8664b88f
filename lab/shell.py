"""Running the machine's programs, and telling the user about it."""

import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class LabError(Exception):
    """Something the user can act on; shown without a traceback."""


def run(*argv: str | Path, stdin: bytes = b"", timeout: float = 900) -> str:
    command = shlex.join(map(str, argv))
    try:
        done = subprocess.run(argv, input=stdin, capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise LabError(f"{command} did not end within {timeout:.0f} s") from None
    if done.returncode:
        tail = (done.stdout + done.stderr).decode(errors="replace").splitlines()[-15:]
        raise LabError("\n  ".join([f"{command} exited {done.returncode}", *tail]))
    return done.stdout.decode(errors="replace")


def say(text: str) -> None:
    sys.stderr.write(f"lab      {text}\n")


@contextmanager
def step(title: str) -> Iterator[None]:
    """Announce a long step, and keep showing that it is alive."""
    started, ended = time.monotonic(), threading.Event()

    def remind() -> None:
        while not ended.wait(15):
            say(f"{title}: {time.monotonic() - started:.0f} s so far")

    say(title)
    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
