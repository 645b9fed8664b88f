"""The node's locks. Each names its holder, and the kernel frees it when the holder dies.

A change holds `change` from start to end, and `server` only while it touches the server. The
watchdog takes only `server`, so it can heal the old server during a long download. `watchdog` keeps
two passes from running at once, and `upgrade` shows that an unattended upgrade is still alive. New
requests wait while `clients` is held. `usage` keeps a request from being counted twice.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from ..clock import polling
from ..errors import Failure, refusal
from ..progress import Reminder
from ..system import processes
from ..system.files import try_flock
from .store import RUNTIME

Scope = Literal["change", "server", "watchdog", "clients", "upgrade", "usage"]
LONG_WAIT = 3600  # seconds, for `server`: its holder may be waiting for a big model to load


@contextmanager
def hold(scope: Scope, purpose: str, wait: float = 0.3) -> Iterator[None]:
    """Hold a lock, or refuse after `wait` seconds.

    The default is enough to outlast a call of `holder`.
    """
    RUNTIME.mkdir(mode=0o700, exist_ok=True)
    remind = Reminder("waiting", every=5)
    with file_of(scope).open("a+") as file:
        for _ in polling(wait, 0.05):
            if try_flock(file, shared=False):
                break
            remind(f"for {_name(file)}")
        else:
            raise locked_error(_name(file))
        file.truncate(0)
        file.write(f"{purpose} (pid {processes.own_id()})")
        file.flush()
        yield


def wait_until_free(scope: Scope) -> None:
    """Wait for a lock to be released.

    An agent finishes its step even if its operator has disconnected.
    """
    remind = Reminder("waiting", every=5)
    for _ in polling(LONG_WAIT, 0.2):
        if not (name := holder(scope)):
            return
        remind(f"for {name}")


def holder(scope: Scope) -> str | None:
    try:
        with file_of(scope).open() as file:
            return None if try_flock(file, shared=True) else _name(file)
    except FileNotFoundError:
        return None


def file_of(scope: Scope) -> Path:
    return RUNTIME / f"{scope}.lock"


def locked_error(name: str, place: str = "") -> Failure:
    return refusal(
        place, f"the node is locked by {name}", "Wait for that to end, and run this again."
    )


def _name(file: IO[str]) -> str:
    file.seek(0)
    return file.read() or "another command"
