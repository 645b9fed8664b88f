"""The probe beside the server. It is the gate and the watchdog, and the kubelet does the restarts."""

from collections.abc import Iterator

from .. import clock
from ..errors import Exit, Failure, Problem, as_failure
from ..probe import checks
from ..probe.probe import Probe
from ..probe.speed import Speed
from ..progress import report
from ..servers.base import Remedy
from ..servers.drain import drain
from ..servers.foreign import ForeignServer
from ..servers.verify import verify_all
from ..stack import foreign
from ..state import last_verdict
from ..state.settings import NodeSettings
from ..system import processes
from ..system.commands import assignments
from ..system.files import read_text, write_text
from ..watchdog import run as watchdog
from . import losses, settings
from .settings import READY, REFUSED, RESTART, PodSettings

RESTART_TIMEOUT = 600  # seconds; the kubelet waits up to five minutes between restarts


def main() -> None:
    given = settings.load()
    while True:
        pid = _server_pid()
        try:
            if pid:  # the kubelet itself starts a server that has exited
                guard_once(given, pid)
        except Exception as error:  # a probe that exited would make the whole pod unready
            report("failed", str(as_failure(error)))
        for _ in clock.polling(given.node.interval + 1, 1):
            if _server_pid() != pid:
                break


def drain_before_a_stop() -> None:
    """Let the running requests finish. The Service sends no new ones, and the server waits for this."""
    try:
        drain(PodServer(settings.load().node))
    finally:
        write_text(REFUSED, f"{_server_pid()}\n")  # so that the gate does not make it ready again
        READY.unlink(missing_ok=True)


def guard_once(given: PodSettings, pid: int) -> None:
    """Put a new server through the gate, and make one pass of the watchdog."""
    node, mark = given.node, f"{pid}\n"
    if mark not in (read_text(READY), read_text(REFUSED)) and _passes_the_gate(node):
        write_text(READY if losses.keeps_what_worked(PodServer(node), given) else REFUSED, mark)
    watchdog.guard_once(node, PodServer)
    if any(last.verdict.name in ("garbage", "wedged") for last in last_verdict.each().values()):
        READY.unlink(missing_ok=True)  # a slow server is still better than none


def _passes_the_gate(node: NodeSettings) -> bool:
    health = verify_all(PodServer(node), (*checks.gate(Speed()), checks.Drafts()))
    is_ok = health.verdict.name == "ok"
    report("ready" if is_ok else "not ready", f"{health.verdict}; {health.pace or 'not timed'}")
    return is_ok


def _server_pid() -> int:
    """Return the server's process ID, or 0. A router's children are not the server."""
    running = processes.running(foreign.PROGRAM)
    return next((pid for pid in running if processes.parent_name(pid) != foreign.PROGRAM), 0)


class PodServer(ForeignServer):
    def find_process(self) -> foreign.Found | None:
        """The server's own environment holds its profile and its API key."""
        if not (pid := _server_pid()):
            return None
        env = assignments(processes.environment(pid))
        start = f"{pid} {processes.start_ticks(pid)}"
        server = foreign.Process(
            "", "", processes.argv(pid)[1:], True, pid, start, 0, "", False, env
        )
        return foreign.Found(server, (), "")

    def restarts(self, probe: Probe) -> Iterator[Remedy]:
        yield Remedy("restart", "by failing the liveness probe", _ask_for_restart)


def _ask_for_restart() -> None:
    if not (pid := _server_pid()):
        return
    READY.unlink(missing_ok=True)
    last = last_verdict.overall()
    write_text(RESTART, f"{pid} {last.verdict if last else ''}\n")
    for _ in clock.polling(RESTART_TIMEOUT, 0.5):
        if _server_pid() not in (pid, 0):
            return
    problem = Problem("the kubelet", "has not restarted the server", "See the pod's events.")
    raise Failure(Exit.UNHEALTHY, problem)
