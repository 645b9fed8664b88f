"""Finding a llama-server that llamaops did not deploy, whether it is native or in a container."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath

from ..errors import Failure
from ..profile.recognise import kind_of, recognise
from ..state import store
from ..system import processes, systemd
from ..system.commands import ANY_STATUS, assignments, run
from ..system.processes import Processes
from . import server
from .server import Container

PROGRAM = "llama-server"
# Units that start other programs. A restart of one would not restart just the server.
_LAUNCHERS = re.compile(r"crond?|atd|sshd?(@.*)?|supervisord?|rc-local|.*getty.*")
_READ_VARIABLES = {
    f"LLAMA_ARG_{it}" for it in ("CACHE_RAM", "DEVICE", "SPLIT_MODE", "TENSOR_SPLIT")
}


@dataclass(frozen=True)
class Process(Container):
    """A server that is not in Docker. Its log is in the journal, if a systemd unit runs it."""

    unit: str = ""

    def processes(self) -> Processes:
        return processes.descendants_of(self.pid)

    def start_log(self) -> str:
        return ""  # the GPU check does without it

    def last_lines(self, count: int = 15) -> tuple[str, ...]:
        if not self.unit:
            return ()
        options = ("--quiet", "--boot", "--output=cat", f"--lines={count}", f"--unit={self.unit}")
        log = run("journalctl", *options, accept=ANY_STATUS).out
        return tuple(server.hide_api_keys(log, self.env.get("LLAMA_API_KEY", "")).splitlines())


@dataclass(frozen=True)
class Found:
    server: Container
    restart: tuple[str, ...]  # the command that restarts it; empty if none is known
    parent: str  # the program that started it

    @property
    def obstacle(self) -> str:
        """Say why the watchdog cannot watch it, if it cannot."""
        if self.parent == PROGRAM:
            return "it is one model of a router; name the router's port"
        return "llama-swap starts and stops it" if self.parent == "llama-swap" else ""


def find_all() -> list[Found]:
    return [_describe(pid) for pid in processes.running(PROGRAM)]


def at_port(port: int) -> Found | None:
    """Find the server that the node reaches at a port. A router comes before its children."""
    return next((it for it in find_all() if it.server.url.endswith(f":{port}")), None)


def was_stopped(restart: tuple[str, ...]) -> bool:
    """Return whether the operator stopped a server. This needs a restart command of systemctl or docker."""
    try:
        match restart:
            case ("systemctl", "restart", unit):
                return systemd.is_stopped(unit)
            case ("docker", "restart", name):
                return bool((container := server.named(name)) and container.stopped_by_hand)
    except Failure:
        pass
    return False


def _describe(pid: int) -> Found:
    args, environment = processes.argv(pid)[1:], assignments(processes.environment(pid))
    values = recognise(args, environment).values
    model = values.get("MODEL", "")
    # A baseline belongs to these very settings, so they name the "profile".
    name = f"{PurePath(model).name or 'router'} ({store.digest(repr(sorted(values.items())))[:6]})"
    env = {"HOST": "127.0.0.1", "PORT": "8080", "PROFILE": name, "KIND": kind_of(values)}
    env |= {key: values[key] for key in ("MODEL", "HOST", "PORT") if values.get(key)}
    env |= {key: it for key, it in environment.items() if key in _READ_VARIABLES}
    group, parent = processes.control_group(pid), processes.parent_name(pid)
    docker = re.search(r"docker[-/]([0-9a-f]{64})", group)
    if container := docker and server.named(docker[1]):
        restart = ("docker", "restart", container.name)
        return Found(replace(container, args=args, env=env), restart, parent)
    units = re.findall(
        r"/system\.slice/(?:.*/)?([^/\n]+)\.service(?:/libpod\S*)?$", group, re.MULTILINE
    )
    unit, start = "".join(units[:1]), f"{pid} {processes.start_ticks(pid)}"
    process = Process("", "", args, True, pid, start, 0, "", False, env, unit=unit)
    has_own_unit = unit and not _LAUNCHERS.fullmatch(unit)
    return Found(
        process, ("systemctl", "restart", unit) if has_own_unit else _other_restart(group), parent
    )


def _other_restart(group: str) -> tuple[str, ...]:
    """Find the command for a server that a user's own unit or Podman runs."""
    if own := re.search(r"/user@(\d+)\.service/(?:.*/)?([^/\n]+)\.service\b", group):
        return "systemctl", "--user", f"--machine={own[1]}@", "restart", own[2]
    if podman := re.search(r"/machine\.slice/libpod-([0-9a-f]{64})", group):
        return "podman", "restart", podman[1]
    return ()
