"""Enforcing known_hosts, which Fabric does not. `ssh-keygen` finds entries, hashed ones too."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import paramiko

from llamaops.agent.errors import Exit, Failure, Problem
from llamaops.remote.target import Prompts, Route


@dataclass(frozen=True)
class Entry:
    file: Path
    marker: str  # @revoked, @cert-authority or nothing
    kind: str
    key: str


class KnownHosts(paramiko.MissingHostKeyPolicy):
    """A host key policy. The client is given no keys of its own, so it asks this about every host."""

    def __init__(self, name: str, route: Route, prompts: Prompts) -> None:
        self._name, self._route, self._prompts = name, route, prompts
        self._entries = [
            entry for file in route.known_hosts for entry in _find(route.known_as, file)
        ]

    def preferring_known(self, algorithms: tuple[str, ...]) -> list[str]:
        """Sort the key algorithms so that the host offers a kind of key that we know."""
        kinds = {entry.kind for entry in self._entries if not entry.marker}
        return sorted(
            algorithms, key=lambda name: ("ssh-rsa" if "rsa" in name else name) not in kinds
        )

    def missing_host_key(
        self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey
    ) -> None:
        host, shown = self._route.known_as, f"{key.get_name()} {key.fingerprint}"
        markers = {entry.marker for entry in self._entries if entry.key == key.get_base64()}
        if "@revoked" in markers:
            raise self._distrust(
                f"the key of {host} is revoked ({shown})", "Give the host a new key."
            )
        if "" in markers:
            return
        if other := next((entry for entry in self._entries if not entry.marker), None):
            forget = shlex.join(["ssh-keygen", "-R", host, "-f", str(other.file)])
            raise self._distrust(
                f"the host key of {host} has changed: it is now {shown}",
                f"Someone may be intercepting the connection. If you reinstalled the host, run: {forget}",
            )
        if not self._prompts.trust(
            f"{self._name}: {host} is unknown. Its key is {shown}\nTrust it?"
        ):
            raise self._distrust(
                f"the host key of {host} is unknown: {shown}",
                "Compare it with the host's, and accept it at a terminal. --yes never accepts a key.",
            )
        _record(self._route, f"{key.get_name()} {key.get_base64()}")

    def _distrust(self, cause: str, hint: str) -> Failure:
        return Failure(Exit.UNREACHABLE, Problem(self._name, cause, hint))


def learn(route: Route, keys: list[str]) -> Path | None:
    """Record host keys that were read through a trusted host, unless one is known. Return the file."""
    known = {entry.key for file in route.known_hosts for entry in _find(route.known_as, file)}
    if not keys or not route.known_hosts or any(key.split()[1] in known for key in keys):
        return None
    for key in keys:
        _record(route, key)
    return route.known_hosts[0].resolve()


def _record(route: Route, key: str) -> None:
    for file in route.known_hosts[:1]:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        unfinished = file.is_file() and file.read_bytes()[-1:] not in (b"", b"\n")
        with file.open("a") as known:
            known.write(("\n" if unfinished else "") + f"{route.known_as} {key}\n")


def _find(host: str, file: Path) -> list[Entry]:
    if not file.is_file():
        return []
    argv = ["ssh-keygen", "-F", host, "-f", str(file)]
    found = subprocess.run(
        argv, capture_output=True, text=True, errors="replace", timeout=30
    ).stdout
    rows = (
        line.split() if line.startswith("@") else ["", *line.split()]
        for line in found.splitlines()
        if not line.startswith("#")
    )
    return [Entry(file, row[0], row[2], row[3]) for row in rows if len(row) >= 4]
