"""The operator's keys, offered as OpenSSH offers them: the agent's first, then the files."""

import os
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import paramiko
from paramiko.agent import AgentSSH
from paramiko.auth_strategy import AuthSource, AuthStrategy, InMemoryPrivateKey

from llamaops.remote.target import Prompts, Route

AGENT_TIMEOUT = 60  # seconds; an agent may wait for a touch or a click


def public_keys(route: Route) -> list[str]:
    """Return the public keys of the route's key files, or else those of the SSH agent."""
    halves = [_public_half(file).strip() for file in route.identity_files]
    if any(halves):
        return list(filter(None, halves))
    with _agent(route) as agent:
        return [f"{key.get_name()} {key.get_base64()}" for key in agent.get_keys()]


class Identities(AuthStrategy):
    def __init__(self, route: Route, prompts: Prompts) -> None:
        super().__init__(paramiko.SSHConfig())
        self._route, self._prompts = route, prompts

    def get_sources(self) -> Iterator[AuthSource]:
        route = self._route
        named = "".join(_public_half(file) for file in route.identity_files)
        with _agent(route) as agent:
            for held in agent.get_keys():
                if not route.identities_only or held.get_base64() in named:
                    yield InMemoryPrivateKey(route.user, held)
        for file in filter(Path.is_file, route.identity_files):
            if key := self._load(file):
                yield InMemoryPrivateKey(route.user, key)

    def _load(self, file: Path) -> paramiko.PKey | None:
        with suppress(Exception):  # as in OpenSSH, a key that cannot be used is passed over
            try:
                return paramiko.PKey.from_path(file)
            except TypeError:  # it is encrypted
                if passphrase := self._prompts.password(f"Passphrase for {file}"):
                    return paramiko.PKey.from_path(file, passphrase.encode())  # type: ignore[arg-type]
        return None


def _agent(route: Route) -> "closing[_Agent | paramiko.Agent]":
    if not hasattr(socket, "AF_UNIX"):  # Windows, where Paramiko knows OpenSSH's pipe and Pageant
        return closing(paramiko.Agent())
    return closing(_Agent(route.agent_socket or os.environ.get("SSH_AUTH_SOCK", "")))


class _Agent(AgentSSH):
    """A client for any agent socket, with a timeout. Paramiko's own only knows SSH_AUTH_SOCK."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(AGENT_TIMEOUT)
        with suppress(OSError, paramiko.SSHException):
            self._socket.connect(path)
            self._connect(self._socket)  # type: ignore[attr-defined]

    def close(self) -> None:
        self._socket.close()


def _public_half(file: Path) -> str:
    public = file if file.suffix == ".pub" else file.with_name(f"{file.name}.pub")
    return public.read_text(errors="replace") if public.is_file() else ""
