"""The server's Docker container: inspecting, starting and stopping it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..clock import polling
from ..profile.command import local_address
from ..state import disk, durable, store
from ..state.period import Period
from ..state.settings import NodeSettings
from ..state.store import RUNTIME, STATE
from ..system import dockerd
from ..system.commands import CommandResult, assignments, run
from ..system.files import read_text, write_text
from ..system.processes import Processes, of_container
from . import safe_log

PROJECT, CONTAINER = "llama", "llama-server"
STOP_TIMEOUT = 10  # seconds between SIGTERM and SIGKILL; a hung server ignores the first
STOPPED = STATE / "stopped"  # the operator ran `stop`
STOPPED_FOR = "stopped-for.json"  # the period of the last `stop`, if it had one
# Exists if the agent started the server in this boot, and has not stopped it. Holds that start's time.
STARTED = RUNTIME / "started"
LAST_URL = RUNTIME / "url"  # on a Docker network, for when Docker does not answer

NEIGHBOURS_RECORD = STATE / "neighbours.json"  # exists once the project has had other services
HAND_BUILT_RECORD = STATE / "inherited.json"  # exists while the server is a hand-built stack's


@dataclass(frozen=True)
class HandBuiltServer:
    container: str
    env: dict[str, str] = field(repr=False)  # its HOST, PORT and API key


@dataclass(frozen=True)
class Container:
    id: str
    image: str
    args: list[str]
    running: bool
    pid: int
    started_at: str
    restarts: int  # by Docker
    ending: str
    stopped_by_hand: bool
    env: dict[str, str] = field(repr=False)  # the .env it was made from, and the API key
    mounts: dict[str, str] = field(default_factory=dict)  # the node's path for each one inside
    name: str = ""
    labels: dict[str, str] = field(default_factory=dict, repr=False)
    address: str | None = None  # on a Docker network; None on the node's own
    published: dict[str, tuple[str, str]] = field(default_factory=dict)  # by the port inside
    publishes_ipv6: bool = False
    is_restarting: bool = False  # it has died, and Docker will start it again
    memory_limit: int = 0

    @property
    def listener(self) -> tuple[str, str] | None:
        """Return the node's address and port that lead to the server, if there are any."""
        host, port = self.env.get("HOST", ""), self.env.get("PORT", "")
        if self.address is None:
            return host, port
        # The record of an older takeover holds the node's port.
        outer = (it for it in self.published.values() if it[1] == port)
        return self.published.get(port) or next(outer, None)

    @property
    def url(self) -> str:
        host, port = self.listener or (self.address or "", self.env.get("PORT", ""))
        return url({"HOST": host, "PORT": port})

    @property
    def profile(self) -> str:
        return self.env.get("PROFILE", "")

    @property
    def kind(self) -> str:
        """Return `router`, or the KIND of its model."""
        return "router" if self.env.get("MODELS") else self.env.get("KIND") or "chat"

    @property
    def network(self) -> int:
        """Return the process in whose network namespace `url` is meant, or 0 for the node's own."""
        return 0

    @property
    def whole(self) -> "Container":
        """Return the server that this process is a part of, which is usually itself."""
        return self

    @property
    def inner_port(self) -> int:
        """Return the port that the process itself listens on."""
        port = self.env.get("PORT", "")
        return int(port) if port.isdecimal() else 8080

    @property
    def inner_network(self) -> int:
        """Like `network`, for that port."""
        return self.network or (0 if self.address is None else self.pid)

    @property
    def api_key(self) -> str:
        return self.env.get("LLAMA_API_KEY", "").partition(",")[0]

    @property
    def start_time(self) -> float:
        """Return when it started, by the wall clock."""
        whole = datetime.fromisoformat(f"{self.started_at[:19]}+00:00").timestamp()
        return whole + float(f"0{self.started_at[19:].rstrip('Z')}")

    @property
    def min_speed(self) -> float:
        written = self.env.get("MIN_TPS", "")
        return float(written) if re.fullmatch(r"\d*\.?\d+", written) else 0

    @property
    def cards_named(self) -> int:
        """Return the number of cards that its arguments spread the model over, and at least 1."""
        split = self.setting("TENSOR_SPLIT", "-ts", "--tensor-split") or ""
        shares = re.findall(r"[\d.]*\d", split)
        names = (self.setting("DEVICE", "--device", "-dev") or "").split(",")
        if self.setting("SPLIT_MODE", "-sm", "--split-mode") == "none":
            return 1
        with_a_share = sum(bool(it.strip("0.")) for it in shares) or len(names)
        return min(len(names), with_a_share)

    def option(self, *flags: str) -> str | None:
        """Return the value of the last of these flags in its arguments."""
        values = [value for flag, value in pairwise(self.args) if flag in flags]
        return values[-1] if values else None

    def setting(self, variable: str, *flags: str) -> str | None:
        """Like `option`. With none of the flags, the server reads LLAMA_ARG_ and this name."""
        return self.option(*flags) or self.env.get(f"LLAMA_ARG_{variable}")

    def number(self, *flags: str) -> int | None:
        """Like `option`, for a whole number above 0. Any other value gives None."""
        return int(value) or None if (value := self.option(*flags) or "").isdecimal() else None

    def processes(self) -> Processes:
        return of_container(self.pid)

    def start_log(self) -> str:
        """Return the first two minutes of this start's log, which say if it finds no card."""
        return self.log_between(self.start_time, self.start_time + 120)

    def log_between(self, since: float, until: float) -> str:
        """The times are those of the wall clock."""
        return self._log(since=f"{since:.6f}", until=f"{until:.6f}")

    def last_lines(self, count: int = 15) -> tuple[str, ...]:
        return tuple(self._log(tail=count).splitlines()[-count:])

    def safe_lines(self, count: int = 15) -> tuple[str, ...]:
        """Return the end of its log without clients' text. Only this may be stored or sent."""
        return safe_log.shown(self.last_lines(max(count, 60)))[-count:]

    def last_error(self) -> str:
        """Return the line of its log that most likely says why it ended."""
        lines = self.safe_lines(60)
        for sign in ("out of memory", "error loading model:", r"^[\d.]+ E (?!.*exiting)", "error"):
            if found := [line for line in lines if re.search(sign, line)]:
                return " ".join(re.sub(r"^[\d.]+ [A-Z] (srv +\w+:)?", "", found[-1]).split())[:200]
        return ""

    def _log(self, **window: str | int) -> str:
        return hide_api_keys(dockerd.log(self.id, **window), self.env.get("LLAMA_API_KEY", ""))


def url(env: Mapping[str, str]) -> str:
    port = env.get("PORT", "")
    return f"http://{local_address(env.get('HOST', ''))}:{port if port.isdecimal() else 8080}"


def hide_api_keys(text: str, keys: str) -> str:
    """Hide a comma list of API keys in a server's output. llama-server logs the end of one."""
    text = re.sub(r"(api_keys: ).*", r"\1***", text)
    for key in filter(None, keys.split(",")):
        text = text.replace(key, "***")
    return text


def is_hand_built() -> bool:
    return HAND_BUILT_RECORD.exists()


def inspect() -> Container | None:
    if hand_built := store.load(HAND_BUILT_RECORD, HandBuiltServer):
        container = named(hand_built.container)
        return container and replace(container, env=hand_built.env)
    return named(CONTAINER)


def named(name: str) -> Container | None:
    if not (found := dockerd.container(name)):
        return None
    state, network = found["State"], found["NetworkSettings"]
    bindings = (network["Ports"] or {}).values()
    addresses = filter(None, (it["IPAddress"] for it in (network["Networks"] or {}).values()))
    return Container(
        id=found["Id"],
        image=found["Image"],
        args=found["Config"]["Cmd"] or [],
        running=state["Status"] in ("running", "paused"),
        pid=state["Pid"],
        started_at=state["StartedAt"],
        restarts=found["RestartCount"],
        ending=state["Error"] or f"the server exited with status {state['ExitCode']}",
        stopped_by_hand=not state["Running"]
        and not state["Error"]
        and _was_stopped_manually(found),
        env=assignments(found["Config"]["Env"] or []),
        mounts={mount["Destination"]: mount["Source"] for mount in found["Mounts"]},
        name=found["Name"].lstrip("/"),
        labels=found["Config"]["Labels"] or {},
        publishes_ipv6=any(it["HostIp"] == "::" for outer in bindings for it in outer or ()),
        is_restarting=state["Status"] == "restarting",
        memory_limit=found["HostConfig"].get("Memory") or 0,
        address=None if found["HostConfig"]["NetworkMode"] == "host" else next(addresses, ""),
        published={
            port.removesuffix("/tcp"): (outer[0]["HostIp"] or "0.0.0.0", outer[0]["HostPort"])
            for port, outer in (network["Ports"] or {}).items()
            if outer
        },
    )


def _was_stopped_manually(found: dict[str, Any]) -> bool:
    """Return whether `docker stop` stopped it. Docker records that in a file, but not in `inspect`."""
    record = (
        read_text(Path(found["HostnamePath"]).with_name("config.v2.json"))
        if found["HostnamePath"]
        else None
    )
    return '"HasBeenManuallyStopped":true' in (record or "")


def was_stopped(container: Container | None) -> bool:
    """Return whether a server that is not running was stopped on purpose, with `stop` or by hand."""
    return STOPPED.exists() or (STARTED.exists() and (not container or container.stopped_by_hand))


def stop_period() -> Period | None:
    """Return the period of a `stop --for` that is in force, even if it has run out."""
    return durable.load(STOPPED_FOR, Period) if STOPPED.exists() else None


def compose(
    folder: Path, *words: str, timeout: float = 180, accept: range | tuple[int, ...] = (0,)
) -> CommandResult:
    return run(
        "docker",
        "compose",
        "--file",
        folder / "compose.yaml",
        *words,
        timeout=timeout,
        accept=accept,
    )


def start(node: NodeSettings) -> None:
    """Start the server from the files on disk. Other services are left as they are."""
    folder = Path(node.stack_dir)
    compose(folder, "up", "--detach", "--no-deps", service_in(folder))
    _mark_started()


def service_in(folder: Path) -> str:
    """Return the name of the server's service in a folder's Compose file."""
    pattern = rf"^  ([\w.-]+):\n    container_name: {CONTAINER}$"
    found = re.search(pattern, read_text(folder / "compose.yaml") or "", re.MULTILINE)
    return found[1] if found else CONTAINER


def restart() -> None:
    """Run the same container again, whatever has happened to the files on disk."""
    disk.make_room()
    STARTED.unlink(missing_ok=True)
    run("docker", "restart", "-t", str(STOP_TIMEOUT), CONTAINER, timeout=120)
    _mark_started()


def _mark_started() -> None:
    container = inspect()
    write_text(STARTED, container.started_at if container else "")
    if container and container.address is not None:
        write_text(LAST_URL, container.url)
    else:
        LAST_URL.unlink(missing_ok=True)


def stop() -> None:
    run("docker", "stop", "-t", str(STOP_TIMEOUT), CONTAINER, timeout=120, accept=(0, 1))


def remove() -> None:
    """Kill the server, and remove its container and any that an interrupted Compose left.

    SIGTERM would gain nothing: llama-server saves no state and finishes no request on it. With a
    request open, it can also use up the whole grace period.
    """
    STARTED.unlink(missing_ok=True)
    # While Compose replaces a container, it puts part of an ID before the name.
    name = f"--filter=name=^/?([0-9a-f]{{12}}_)?{CONTAINER}$"
    ours = (name, "--filter=label=com.docker.compose.project")
    ids = run("docker", "ps", "--all", "--quiet", *ours).out.split()
    if is_hand_built() and (theirs := inspect()):
        ids = [id for id in ids if not theirs.id.startswith(id)]
        if "com.docker.compose.project.working_dir" in theirs.labels:
            ids.append(theirs.id)
        else:  # no file describes it, so it is kept for a rollback
            run("docker", "stop", "-t", "0", theirs.id, timeout=120)
    if ids:
        # A dead runner's removal of the same container may still be under way, so try again.
        for left in polling(60, 0.5):
            accept = (0, 1) if left > 2 else (0,)
            if not run("docker", "rm", "--force", *ids, timeout=120, accept=accept).status:
                break
