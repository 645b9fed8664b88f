"""Waiting for a moment at which an unattended upgrade disturbs nobody."""

from .. import clock
from ..errors import Failure, refusal
from ..progress import duration
from ..servers.deployed import DeployedServer
from ..servers.drain import drain
from ..stack import served, server
from ..state import lock, settings
from ..state.settings import NodeSettings
from ..watchdog import pause

QUIET_PASSES = 10  # of the watchdog, with no request
LONGEST_WAIT = 3 * 3600  # seconds


def reason_to_skip() -> str:
    """Return why the upgrade must be skipped, or ""."""
    if not served.release(settings.installed()):
        return "the server is not one that llamaops deployed"
    if server.was_stopped(container := server.inspect()) and not (container and container.running):
        return "the server is stopped"
    return "the watchdog is paused" if pause.current() else ""


def wait(node: NodeSettings) -> str:
    """Wait until the server has been idle for a while. Return a reason to skip, if one arises."""
    needed = min(QUIET_PASSES * node.interval, node.probe_interval / 2)  # a probe is a request too
    last_step, since = "", clock.monotonic()
    for _ in clock.polling(LONGEST_WAIT, node.interval):
        if reason := reason_to_skip():
            return reason
        step = DeployedServer(node).find().read_log().last_step
        is_quiet = clock.monotonic() - since >= needed
        if step != last_step or lock.holder("change") or (is_quiet and _is_answering(node)):
            last_step, since = step, clock.monotonic()
        elif is_quiet:
            return ""
    cause = f"the server was never idle for {duration(needed)} in {duration(LONGEST_WAIT)}"
    raise refusal("", cause, "Set llama_auto_upgrade to a quieter time.")


def _is_answering(node: NodeSettings) -> bool:
    """Return whether a request is running. A long answer logs nothing until it ends."""
    try:
        drain(DeployedServer(node), seconds=0)
    except Failure:
        return True
    return False
