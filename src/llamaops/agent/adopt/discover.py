"""Finding the hand-built stack, as Docker and systemd have it. Writes nothing."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

from ..errors import refusal
from ..models import model_files
from ..probe.api import Api
from ..profile.recognise import Recognised, recognise
from ..stack import neighbours, other_restarters, server
from ..system import dockerd, processes
from ..system.commands import NOT_FOUND, assignments, run
from ..system.files import read_text
from ..system.systemd import UNITS

# Hand-built units with these names are replaced by ours.
OUR_UNITS = (
    "llama-gpu-watchdog.timer",
    "llama-gpu-watchdog.service",
    "llama-postboot-restart.service",
    "llama-compose.service",
    "llama-compose-fallback.service",
    "llama-agent-repair.service",
)
DEFAULT_FOLDER = "/opt/llama"  # for a plain container, which has none
_COMPOSE = "com.docker.compose."


@dataclass(frozen=True)
class Stack:
    container: str
    project: str
    service: str
    folder: str
    compose_files: tuple[str, ...]
    env_file: str
    image_name: str
    image_id: str
    program: str  # llama-server's path in the image
    args: list[str] = field(repr=False)  # those of the llama-server process
    is_wrapped: bool  # a script starts it, so Compose's command is not its arguments
    env: dict[str, str] = field(repr=False)
    mounts: dict[str, str]  # the node's path for each one in the container
    host: str  # where the node serves it
    port: str
    api_key: str = field(repr=False)
    neighbours: tuple[str, ...] = ()  # the project's other services that run
    binary: str = ""  # the file of llama-server's process
    workdir: str = "/"
    exported: dict[str, str] = field(
        default_factory=dict, repr=False
    )  # variables set by its script
    restart_policy: str = ""
    identity: tuple[str, ...] = ()  # its user, group and other groups, if a script has dropped root

    @property
    def is_plain(self) -> bool:
        """Return whether `docker run` made it, and not Compose."""
        return not self.compose_files

    @property
    def recognised(self) -> Recognised:
        return recognise(self.args, self.env)

    @property
    def names(self) -> tuple[str, ...]:
        """Return the names by which a script could start or restart the stack."""
        return (
            (self.container,) if self.is_plain else (self.container, self.folder, "llama-compose")
        )

    def url(self, container: server.Container) -> str:
        return replace(container, env={"HOST": self.host, "PORT": self.port}).url

    def api(self) -> Api:
        container = server.named(self.container)
        return Api(self.url(container) if container else "", self.api_key.partition(",")[0])

    def absolute(self, inside: str) -> str:
        return str(PurePath(self.workdir, inside))

    def on_the_node(self, inside: str) -> Path | None:
        return model_files.on_the_node(inside, self.mounts)

    def compose(self, env_file: str = "") -> list[str]:
        """Return the first words of a Compose command for this stack."""
        options = ["--project-name", self.project, "--project-directory", self.folder]
        options += [word for file in self.compose_files for word in ("--file", file)]
        env_file = env_file or self.env_file
        return [
            "docker",
            "compose",
            *options,
            *(["--env-file", env_file] * Path(env_file).exists()),
        ]

    def restarters(self) -> list[Path]:
        """List the units and cron files that start or restart the stack."""
        named = (UNITS / name for name in OUR_UNITS)
        units = {*other_restarters.restarters_of(self.names), *filter(Path.is_file, named)}
        timers = (unit.with_suffix(".timer") for unit in list(units) if unit.suffix == ".service")
        return sorted(units | set(filter(Path.is_file, timers)))


def running_servers() -> dict[str, int]:
    """Map the name of each container that runs llama-server to that process's ID."""
    found = {}
    for name in run("docker", "ps", "--format={{.Names}}", accept=(0, NOT_FOUND)).out.split():
        state = (dockerd.container(name) or {}).get("State", {})
        pids = processes.of_container(state.get("Pid", 0)).pids
        if servers := [
            pid for pid in pids if PurePath(processes.argv(pid)[0]).name == "llama-server"
        ]:
            found[name] = min(servers)
    return found


def find(name: str | None) -> Stack:
    servers = running_servers()
    if name is None and len(servers) > 1:
        raise refusal(
            "", "several containers run llama-server", "Name one with --container.", servers
        )
    name = name or next(iter(servers), "")
    if name not in servers or not (found := dockerd.container(name)):
        cause = (
            f"no container {name} runs llama-server here" if name else "no llama-server runs here"
        )
        raise refusal(
            "", cause, "Start the hand-built stack first: adopt reads the running server."
        )
    labels = {
        key.removeprefix(_COMPOSE): value
        for key, value in (found["Config"]["Labels"] or {}).items()
    }
    # The other labels can come from an image that Compose has built.
    if "project.working_dir" not in labels:
        labels = {
            "project": server.PROJECT,
            "service": server.CONTAINER,
            "project.working_dir": DEFAULT_FOLDER,
        }
    program, *args = processes.argv(pid := servers[name])
    env = assignments(processes.environment(pid))
    real, folder = recognise(args, env), labels["project.working_dir"]
    _refuse_if_unsupported(name, found, pid)
    host, port = _published(found, real.values)
    given = (found["Config"]["Entrypoint"] or []) + (found["Config"]["Cmd"] or [])
    is_wrapped = PurePath(given[0]).name != "llama-server"
    files = tuple(filter(None, labels.get("project.config_files", "").split(",")))
    states = neighbours.container_states(labels["project"]) if files else {}
    own_variables = assignments(found["Config"]["Env"] or [])
    return Stack(
        container=name,
        project=labels["project"],
        service=labels["service"],
        folder=folder,
        compose_files=files,
        env_file=labels.get("project.environment_file", "").split(",")[-1] or f"{folder}/.env",
        image_name=found["Config"]["Image"],
        image_id=found["Image"],
        program=program if is_wrapped else given[0],
        args=args if is_wrapped else given[1:],
        is_wrapped=is_wrapped,
        env=env,
        mounts={mount["Destination"]: mount["Source"] for mount in found["Mounts"]},
        host=host,
        port=port,
        api_key=api_key_of(real.aside, pid),
        neighbours=tuple(
            service
            for service, state in sorted(states.items())
            if state in ("running", "unhealthy") and service != labels["service"]
        ),
        binary=program if program.startswith("/") else processes.executable(pid),
        workdir=found["Config"].get("WorkingDir") or "/",
        exported={
            key: it for key, it in env.items() if is_wrapped and own_variables.get(key) != it
        },
        restart_policy=found["HostConfig"]["RestartPolicy"]["Name"] or "no",
        identity=ids if is_wrapped and (ids := processes.identity(pid))[:1] != ("0",) else (),
    )


def _refuse_if_unsupported(name: str, found: dict[str, Any], pid: int) -> None:
    settings = found["HostConfig"]
    if processes.parent_name(pid) == "llama-swap":
        cause = "runs llama-swap"
    elif settings["NetworkMode"].startswith("container:") or settings["NetworkMode"] == "none":
        cause = "has no network of its own"
    elif settings.get("AutoRemove"):
        cause = "was started with --rm, so no rollback could bring it back"
    else:
        return
    raise refusal(name, f"{cause}. llamaops cannot take over such a server", "Nothing was changed.")


def _published(found: dict[str, Any], values: dict[str, str]) -> tuple[str, str]:
    """Return where the node serves it, or its own address and port if they are not published."""
    host, port = values.get("HOST") or "127.0.0.1", values.get("PORT") or "8080"
    if not (bindings := (found["NetworkSettings"]["Ports"] or {}).get(f"{port}/tcp")):
        return host, port
    return bindings[0]["HostIp"] or "0.0.0.0", bindings[0]["HostPort"]


def api_key_of(aside: dict[str, str], pid: int) -> str:
    listed = []
    if file := aside.get("API_KEY_FILE"):
        seen = Path(
            f"/proc/{pid}/root{file}" if file.startswith("/") else f"/proc/{pid}/cwd/{file}"
        )
        if not (listed := re.findall(r"^[^#\s]\S*", read_text(seen) or "", re.MULTILINE)):
            raise refusal(
                file,
                "holds the server's API keys, but cannot be read",
                "Restore the file, and run this again.",
            )
    return ",".join(filter(None, (aside.get("API_KEY"), *listed)))
