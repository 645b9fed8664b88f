"""Restoring a damaged agent. systemd runs this from the agent's copy, after a pass has failed."""

from .. import progress
from ..state import history, lock, owned, settings, store
from ..state.settings import AGENT
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text
from ..system.systemd import unit_state
from . import logfile, outage
from .alerts import Alert
from .outbox import AlertSender

BOOT_UNIT = "llama-compose.service"


def run_once() -> None:
    copy = read_text(store.mirror(AGENT)) or ""
    if read_text(AGENT) == copy or owned.is_untouched(AGENT):
        return  # the pass has failed for another reason, and has said so itself
    progress.listen(logfile.write)
    node, reason = settings.installed(), f"{AGENT} was damaged, so the watchdog did not run"
    with (
        lock.hold("watchdog", "the repair of the agent"),
        AlertSender(node, lambda: None) as sender,
        outage.reported(node, sender),
    ):
        owned.write(AGENT, copy, 0o755)
        progress.report("repaired", reason)
        history.add(history.Entry("watchdog", "repair", "ok", reason=reason))
        action, fix = "It has been restored from its copy.", "Check the node's disk."
        sender.send(Alert(node.name, "ended", "damaged agent", reason, action, fix))
    if unit_state(BOOT_UNIT).active == "failed":  # it also recovers from an interrupted change
        run("systemctl", "start", "--no-block", BOOT_UNIT, accept=ANY_STATUS)
