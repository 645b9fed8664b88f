"""The node's side of `stop`, `logs` and `config`."""

import json
import re
from contextlib import nullcontext

from .. import progress
from ..errors import refusal
from ..probe.ready import Listens
from ..profile import ids
from ..servers import request_log
from ..servers.base import chosen
from ..servers.deployed import DeployedServer
from ..servers.drain import drained_for_a_stop
from ..stack import project, server
from ..stack.children import Child
from ..state import disk, durable, history, lock, releases, settings, store
from ..state.period import Period
from ..system.commands import stream
from ..system.files import read_text, write_text
from ..system.systemd import unit_state
from ..watchdog.control import TIMER


def stop(who: str, now: bool, seconds: float | None = None) -> None:
    """Stop the server. Even after a reboot, only a command starts it, or the watchdog after `seconds`."""
    node, purpose = settings.installed(), f"stop by {who}"
    if server.is_hand_built():
        raise refusal(
            "",
            "the server is still the hand-built one",
            "Stop it with `docker compose stop` on the node.",
        )
    with lock.hold("change", purpose), lock.hold("server", purpose, wait=lock.LONG_WAIT):
        with nullcontext() if now else drained_for_a_stop(node):
            disk.make_room()
            request_log.catch_up(DeployedServer(node))
            durable.delete(server.STOPPED_FOR)
            if seconds:
                durable.save(server.STOPPED_FOR, Period.from_now(who, seconds))
            write_text(server.STOPPED, purpose)
            server.stop()
        reason = f"for {progress.duration(seconds)}" if seconds else ""
        history.add(history.Entry(who, "stop", "ok", reason=reason))


def require_watchdog(agent_digest: str) -> None:
    """Refuse unless the watchdog runs, and is of the version that the operator has."""
    is_ours = store.digest(read_text(settings.AGENT) or "") == agent_digest
    if not is_ours or unit_state(TIMER).active != "active":
        cause = "the watchdog is off or of another version, so nothing would start the server again"
        raise refusal("--for", cause, "Run deploy first.")


def let_requests_finish() -> None:
    if releases.current():
        with drained_for_a_stop(settings.installed()):
            pass


def allow_start() -> None:
    """Undo `stop`, so that the next check or the watchdog starts the server."""
    server.STOPPED.unlink(missing_ok=True)
    server.STARTED.unlink(missing_ok=True)


def pids() -> tuple[int, ...]:
    container = server.inspect() if releases.current() else None
    return container.processes().pids if container and container.running else ()


def logs(lines: int, follow: bool, model: str = "") -> None:
    """Report each line of the server's log as an event. Following ends when the server stops."""
    container = server.inspect()
    if not container:
        raise refusal("", "the server has no container, so it has no log", "See `history`.")
    if child := _child(model):
        for text in child.last_lines(lines) if lines else ():
            progress.report("log", text)
        lines = 0
    listed = re.escape(ids.of_members(container.env).get(model, model))
    prefix = child.log_prefix if child else ""
    options = [f"--tail={lines}", *(["--follow"] if follow else [])]
    for line in stream("docker", "logs", *options, container.id, quiet=5):
        if progress.abandoned.is_set():
            return
        if child and line and (port := re.search(rf"name={listed} on port (\d+)", line)):
            prefix = f"[{port[1]:>5}] "  # it is being loaded again
        if line is None or not line.startswith(prefix):
            progress.report("")
        else:
            keys = container.env.get("LLAMA_API_KEY", "")
            progress.report("log", server.hide_api_keys(line.removeprefix(prefix), keys))


def _child(model: str) -> Child | None:
    if not model:
        return None
    instances = DeployedServer(settings.installed()).instances([Listens()])
    container = chosen(instances, model)[0].container
    return container if isinstance(container, Child) else None


def config() -> str:
    """Return the resolved Compose configuration as JSON, with all that could be a secret hidden."""
    return json.dumps(project.shown(settings.installed()))
