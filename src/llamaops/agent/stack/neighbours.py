"""The other services of the Compose project, such as a web UI or a reverse proxy."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from .. import clock
from ..errors import Exit, Failure, Problem
from ..progress import report
from ..resources.base import Outcome
from ..state import store
from ..state.settings import NodeSettings
from ..system import dockerd
from ..system.commands import run
from ..system.files import read_text, write_text
from ..system.folders import walk
from . import project, server
from .project import Project

RECORD = server.NEIGHBOURS_RECORD
LABEL = "com.docker.compose"
SETTLING_SECONDS = 2  # a service with a bad setting usually exits within this time
UP_TIMEOUT = 900  # seconds; a service may have to be built
WELL = ("running", "finished")


@dataclass(frozen=True)
class Started:
    """Digests of what a service was started from. They are empty until it has started."""

    settings: str = ""
    files: str = ""  # those that it mounts and that llamaops wrote
    is_daemon: bool = False  # it has a restart policy, so it is not meant to finish


@dataclass(frozen=True)
class StartedServices:
    project: str = server.PROJECT
    services: dict[str, Started] = field(default_factory=dict)


def states() -> dict[str, str]:
    """Return each neighbour's state: `running`, `finished`, or what is wrong with it."""
    record = _load()
    found = container_states(record.project) if record.services else {}
    shown = {name: found.get(name, "missing") for name in record.services}
    # A daemon that was stopped exits with 0 too.
    return {
        name: "stopped" if state == "finished" and record.services[name].is_daemon else state
        for name, state in shown.items()
    }


def container_states(project_name: str) -> dict[str, str]:
    form = f'--format={{{{.Label "{LABEL}.service"}}}} {{{{.Status}}}}'
    listed = run("docker", "ps", "--all", *_filters(project_name), form).out.splitlines()
    return {name: _state(status) for name, _, status in (it.partition(" ") for it in listed)}


def differences(node: NodeSettings) -> list[Outcome]:
    """Return what `converge` would do, from the files that are on disk."""
    if not (record := _load()).services:
        return []
    wanted, found = _wanted(project.on_disk(node)), states()
    outcomes = []
    for name in {**record.services, **wanted}:
        lines = ["its settings or files have changed"] * (
            wanted.get(name) != record.services.get(name)
        )
        lines += [f"it is {found[name]}"] if found.get(name, "running") not in WELL else []
        outcomes.append(Outcome(f"the service {name}", tuple(lines)))
    return outcomes


def converge(node: NodeSettings, *, only_if_changed: bool = False) -> None:
    """Start, recreate or remove neighbours, to match the files on disk. The server is not touched."""
    before = _load()
    resolved = project.on_disk(node)
    after = StartedServices(resolved.name, _wanted(resolved))
    if (only_if_changed and after == before) or not (before.services or after.services):
        return
    kept = after.services.keys() if after.project == before.project else set[str]()
    for name, was in before.services.items():
        # Compose does not notice that a mounted file has changed.
        if name not in kept or was.files not in ("", after.services[name].files):
            _remove(before.project, name, for_good=name not in kept)
    store.save(RECORD, StartedServices(after.project, dict.fromkeys(after.services, Started())))
    if after.services:
        up = ("up", "--detach", "--no-deps", *after.services)
        server.compose(Path(node.stack_dir), *up, timeout=UP_TIMEOUT)
    store.save(RECORD, after)


def require_well() -> None:
    if _load().services:
        clock.sleep(SETTLING_SECONDS)
    for name, state in states().items():
        # An unhealthy one may be waiting for the model, which has only just loaded.
        if state not in (*WELL, "unhealthy"):
            cause = f"is {state}" + _keep_log(name)
            problem = Problem(f"the service {name}", cause, "Fix it, and run deploy.")
            raise Failure(Exit.CHECK_FAILED, problem)


def _keep_log(service: str) -> str:
    """Save a service's log, which a rollback removes, and say where. It can hold secrets and prompts."""
    logs = "".join(dockerd.log(it, tail=200) for it in containers(_load().project, service))
    write_text(path := store.RUNTIME / f"service-{service}.log", logs, 0o600)
    return f"; its log is in {path} on the node"


def forget(keep: tuple[str, ...]) -> None:
    """Stop managing the neighbours, and remove those that are not in `keep`."""
    record = _load()
    for name in record.services.keys() - set(keep):
        _remove(record.project, name, for_good=True)
    RECORD.unlink(missing_ok=True)


def _remove(project_name: str, service: str, *, for_good: bool) -> None:
    """Stop a service, and with `for_good` remove its containers. Its volumes always stay."""
    if ids := containers(project_name, service):
        run("docker", "stop", *ids, timeout=300)
        if for_good and any(map(_has_unnamed_volume, ids)):
            report(
                "stopped", f"the service {service}; its container is kept, since it holds a volume"
            )
        elif for_good:
            run("docker", "rm", *ids)
            report("removed", f"the service {service}; its volumes are kept")


def _has_unnamed_volume(container: str) -> bool:
    """Return whether a container has a volume that a new one would not find again."""
    mounts = (dockerd.container(container) or {}).get("Mounts", ())
    return any(re.fullmatch("[0-9a-f]{64}", mount.get("Name", "")) for mount in mounts)


def all_containers() -> list[str]:
    record = _load()
    return [id for service in record.services for id in containers(record.project, service)]


def containers(project_name: str, service: str) -> list[str]:
    only = f"--filter=label={LABEL}.service={service}"
    return run("docker", "ps", "--all", "--quiet", *_filters(project_name), only).out.split()


def _wanted(resolved: Project) -> dict[str, Started]:
    return {
        name: Started(
            store.digest(json.dumps(resolved.effective(name))),
            _files_digest(service),
            service.get("restart") in ("always", "unless-stopped"),
        )
        for name, service in resolved.neighbours.items()
    }


def _files_digest(service: project.Service) -> str:
    binds = (it["source"] for it in service.get("volumes", ()) if it["type"] == "bind")
    copies = [store.WRITTEN / source.lstrip("/") for source in binds]
    files = [file for copy in copies for file in (copy, *walk(copy, enters=lambda _: True))]
    return store.digest(json.dumps([read_text(file) for file in files if file.is_file()]))


def _state(status: str) -> str:
    """Shorten a status of `docker ps`, such as `Up 2 hours (unhealthy)` or `Exited (1) 3 days ago`."""
    if status.startswith("Up"):
        return next((it for it in ("unhealthy", "paused") if it in status.lower()), "running")
    return "finished" if status.startswith("Exited (0)") else " ".join(status.lower().split()[:2])


def _filters(project_name: str) -> tuple[str, str]:
    return f"--filter=label={LABEL}.project={project_name}", f"--filter=label={LABEL}.oneoff=False"


def _load() -> StartedServices:
    return store.load(RECORD, StartedServices) or StartedServices()
