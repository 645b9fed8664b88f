"""Connecting with OpenSSH's own client. Its master waits for a minute after each command."""

import hashlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from llamaops.agent.errors import Exit, Failure, Problem
from llamaops.remote.target import LoginRefused, NoAnswer, Route, Target

PERSIST_SECONDS = 60
GREETING_TIMEOUT = 5  # seconds
LOGIN_TIMEOUT = 300  # seconds, for a password, a touch, or an approval in the browser
# ssh takes the first value that it gets for an option, so the operator's settings cannot undo these.
ENFORCED = (
    "StrictHostKeyChecking=ask",
    "NoHostAuthenticationForLocalhost=no",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
)
_at_the_terminal = threading.Lock()


class Channel:
    """A command on the host, with the methods of a socket."""

    def __init__(self, argv: list[str], folder: Path | None, timeout: float) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(timeout)
        with theirs:  # in a session of its own, so that Ctrl-C does not look like a lost connection
            end = theirs.fileno()
            self._process = subprocess.Popen(
                argv, cwd=folder, stdin=end, stdout=end, stderr=end, start_new_session=True
            )

    def sendall(self, data: bytes) -> None:
        self._socket.sendall(data)

    def makefile(self, _mode: str, buffering: int) -> Iterable[bytes]:
        return self._socket.makefile("rb", buffering)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.shutdown(socket.SHUT_RDWR)  # the master has its other end
        self._socket.close()


class Connection:
    def __init__(self, target: Target, route: Route) -> None:
        self._target, self._route, self.user = target, route, route.user
        self._folder = target.folder if target.folder.is_dir() else None
        home = Path(os.environ.get("XDG_RUNTIME_DIR") or Path.home() / ".ssh")
        # It is named after the whole route, so a changed alias or key never meets an old master.
        self._master = home / f"llamaops-{hashlib.sha256(repr(route).encode()).hexdigest()[:12]}"

    def open(self, *, may_ask: bool) -> None:
        """Log in, unless a master is waiting. At a terminal, ssh asks its own questions."""
        if self._has_master():
            return
        is_interactive = sys.stdin is not None and sys.stdin.isatty()
        if is_interactive and not may_ask:
            raise Failure(Exit.UNREACHABLE, Problem(self._target.name, "needs a login", ""))
        self._master.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (
            _at_the_terminal if is_interactive else nullcontext(),
            tempfile.NamedTemporaryFile("a+", errors="replace") as log,
        ):
            options = [f"ControlPersist={PERSIST_SECONDS}", "ControlMaster=auto"]
            argv = self._ssh(*options, batch=not is_interactive, flags=("-fN", "-E", log.name))
            try:
                status = subprocess.call(
                    argv,
                    cwd=self._folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=None if is_interactive else log,
                    timeout=LOGIN_TIMEOUT,
                )
            except subprocess.TimeoutExpired:
                status = 255
            if status:
                log.seek(0)
                raise self._explain(tuple(filter(None, log.read().splitlines()))[-12:])

    def start(self, command: str, timeout: float) -> Channel:
        return Channel([*self._ssh("ControlMaster=no"), command], self._folder, timeout)

    def drop_master(self) -> None:
        if self._has_master():
            argv = self._ssh(flags=("-O", "exit"))
            subprocess.run(argv, cwd=self._folder, capture_output=True, timeout=30)

    def _has_master(self) -> bool:
        """A master greets each client. One that is stuck loses its socket, so that a new one can start."""
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(GREETING_TIMEOUT)
            if len(bytes(self._master)) >= 100 or client.connect_ex(str(self._master)):
                return False
            try:
                return bool(client.recv(64))
            except OSError:
                self._master.unlink(missing_ok=True)
                return False

    def _ssh(self, *options: str, batch: bool = True, flags: tuple[str, ...] = ()) -> list[str]:
        options += (*ENFORCED, f"BatchMode={'yes' if batch else 'no'}")
        options += (f"ConnectTimeout={self._route.timeout:.0f}",)
        ours = [word for option in options for word in ("-o", option)]
        master = ["-S", str(self._master).replace("%", "%%")]
        return [
            "ssh",
            *flags,
            *ours,
            *self._target.options,
            *master,
            "--",
            self._target.destination,
        ]

    def _explain(self, said: tuple[str, ...]) -> Failure:
        name, route, text = self._target.name, self._route, " ".join(said)
        if "Host key verification failed" in text:
            cause = f"the host key of {route.known_as} is unknown, or has changed"
            hint = "Compare it with the host's, and accept it at a terminal. --yes never accepts a key."
        elif "Permission denied (" in text or "Too many authentication failures" in text:
            cause = f"{route.user}@{route.hostname} refuses the login"
            hint = "Check ansible_user and your keys. A password needs a terminal."
            return LoginRefused(name, cause, hint, said)
        else:
            cause = f"ssh cannot connect to {route.hostname} port {route.port}"
            return NoAnswer(name, cause, "Check that the host is up, and its address.", said)
        return Failure(Exit.UNREACHABLE, Problem(name, cause, hint, said))
