"""Where to connect, as OpenSSH would resolve it.

Fabric's own reader misses `Include` and misjudges `Match`, so `ssh -G` does the resolving.
"""

import getpass
import os
import re
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol

from llamaops.agent.errors import Exit, Failure, Problem, refusal

MAX_JUMPS = 8


class NoAnswer(Failure):
    """A host that cannot be reached now, and may be in a moment."""

    def __init__(self, name: str, cause: str, hint: str, details: tuple[str, ...] = ()) -> None:
        super().__init__(Exit.UNREACHABLE, Problem(name, cause, hint, details))


class LoginRefused(Failure):
    def __init__(self, name: str, cause: str, hint: str, details: tuple[str, ...] = ()) -> None:
        super().__init__(Exit.UNREACHABLE, Problem(name, cause, hint, details))


class Prompts(Protocol):
    """Questions for the person at the terminal. With nobody there, the answer is no."""

    def trust(self, question: str) -> bool: ...

    def password(self, prompt: str) -> str | None: ...


class Unattended:
    def trust(self, question: str) -> bool:
        return False

    def password(self, prompt: str) -> str | None:
        return None


@dataclass(frozen=True)
class Target:
    name: str  # in the inventory
    destination: str  # an address or an ssh alias
    options: tuple[str, ...]  # for ssh's command line
    folder: Path  # where relative paths start


@dataclass(frozen=True)
class Route:
    hostname: str
    port: int
    user: str
    timeout: float
    identity_files: tuple[Path, ...]
    identities_only: bool
    agent_socket: str | None  # None: the one in SSH_AUTH_SOCK
    known_as: str  # its name in known_hosts
    known_hosts: tuple[Path, ...]  # the first is the one to add to
    proxy_command: str | None
    jump: "Route | None"
    certificate_files: tuple[Path, ...] = ()


def resolve(target: Target, jumps_left: int = MAX_JUMPS) -> Route:
    lines = _ask_openssh(target)
    setting = dict(lines)
    hostname, port, user = setting["hostname"], int(setting["port"]), setting["user"]
    tokens = {"h": hostname, "p": str(port), "r": user, "n": target.destination, "%": "%"}
    tokens |= {"d": str(Path.home()), "u": getpass.getuser()}

    def expand(text: str) -> str:
        return re.sub(r"%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def path(text: str) -> Path:
        return target.folder / os.path.expanduser(expand(text))  # noqa: PTH111 (~nobody stays)

    # ssh -G joins paths with spaces and quotes none, so split only where a path begins.
    lists = (setting.get(f"{scope}knownhostsfile", "none") for scope in ("user", "global"))
    known_hosts = [
        path(name) for names in lists if names != "none" for name in re.split(r" (?=[/~.])", names)
    ]
    agent, timeout = setting.get("identityagent", "SSH_AUTH_SOCK"), setting["connecttimeout"]
    if agent.startswith("$"):
        agent = os.environ.get(agent[1:].strip("{}"), "none")
    return Route(
        hostname,
        port,
        user,
        timeout=float(timeout) if timeout.isdigit() and int(timeout) else 10,
        identity_files=tuple(path(value) for key, value in lines if key == "identityfile"),
        identities_only=setting["identitiesonly"] == "yes",
        agent_socket=None if agent == "SSH_AUTH_SOCK" else str(path(agent)),
        known_as=setting.get("hostkeyalias")
        or (hostname if port == 22 else f"[{hostname}]:{port}"),
        known_hosts=tuple(known_hosts),
        proxy_command=expand(setting["proxycommand"]) if "proxycommand" in setting else None,
        jump=_last_jump(target, setting["proxyjump"], jumps_left)
        if "proxyjump" in setting
        else None,
        certificate_files=tuple(path(value) for key, value in lines if key == "certificatefile"),
    )


def _last_jump(target: Target, jumps: str, jumps_left: int) -> Route:
    """Resolve the last jump host. As in OpenSSH, it gets the config file but no other options."""
    if not jumps_left:
        raise refusal(target.name, "its ProxyJump settings form a loop", "Fix your ssh config.")
    earlier, _, last = jumps.rpartition(",")
    options = [word for pair in pairwise(target.options) if pair[0] == "-F" for word in pair]
    options += ["-J", earlier] if earlier else []
    hop = Target(target.name, f"ssh://{last.removeprefix('ssh://')}", tuple(options), target.folder)
    return resolve(hop, jumps_left - 1)


def _ask_openssh(target: Target) -> list[tuple[str, str]]:
    argv = ["ssh", "-G", *target.options, "--", target.destination]
    try:
        ran = subprocess.run(
            argv,
            cwd=target.folder if target.folder.is_dir() else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=30,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise refusal(
            target.name, f"cannot run ssh -G: {error}", "Install the OpenSSH client."
        ) from None
    if ran.returncode:
        hint = "Fix your ssh config, or this host's ansible_* settings."
        raise refusal(target.name, "ssh rejects its settings", hint, ran.stderr.splitlines()[:4])
    pairs = (line.partition(" ") for line in ran.stdout.splitlines())
    return [(key, value) for key, _, value in pairs]
