"""The end of a pass: looking for troubles that no probe shows."""

from contextlib import closing, suppress
from functools import partial

from .. import clock
from ..errors import Failure
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..progress import report
from ..servers.base import Remedy, Server
from ..state import lock
from ..state.settings import NodeSettings
from . import budget, crashes, examine, incident, notices, scheduler, wear
from .incident import Incidents
from .outbox import AlertSender

MAX_ERRORS = 10  # in a row


def server(watched: Server, models: list[Instance], sender: AlertSender) -> None:
    container = models[0].container and models[0].container.whole
    if container:
        crashes.review(container, sender)
    has_loaded = models[0].name or models[0].found.service == "ready"
    if container and has_loaded and not incident.all_open():
        probe = Probe(models[0])
        restart = partial(_restart, watched, probe, next(watched.restarts(probe)), sender)
        wear.review_memory(container, sender, restart)
    for model in models:
        _review_errors(model, sender)
    notices.end_quiet_ones(sender)


def speed(watched: Server, probe: Probe, sender: AlertSender) -> None:
    remedy = next(watched.remedies(probe))
    wear.review_speed(probe, sender, partial(_restart, watched, probe, remedy, sender))


def _recent_traffic(model: str, node: NodeSettings) -> scheduler.ScheduleState | None:
    """Return what this pass has seen. A model that sleeps or has stopped shows nothing."""
    state = scheduler.load(model)
    is_recent = state and clock.monotonic() - state.touched < node.interval + node.stall_seconds
    return state if is_recent else None


def _review_errors(model: Instance, sender: AlertSender) -> None:
    state = _recent_traffic(model.name, sender.node)
    if state and state.errors >= MAX_ERRORS and not incident.current(model.name):
        reason = f"the last {state.errors} requests have failed with status 500"
        fix = "`logs` shows each error. If a change has caused them, run rollback."
        notice = notices.Notice("errors", model.name, reason, fix, 3600)
        notices.tell(sender, notice, "It is left running: a restart would not help.")


def _restart(
    watched: Server, probe: Probe, remedy: Remedy, sender: AlertSender, why: str, is_urgent: bool
) -> bool:
    from ..servers import heal  # most passes need none of these imports
    from ..stack.hold import Hold

    node, model = watched.node, probe.instance
    is_busy = any(it.busy for name in model.all_names if (it := _recent_traffic(name, node)))
    if node.observe_only or (is_busy and not is_urgent) or not budget.left(node, model.name):
        return False
    with suppress(Failure), lock.hold("server", "the watchdog"), closing(Hold(node)) as hold:
        budget.spend(node, model.name)
        report(remedy.verb, f"{remedy.words}, for {why}")
        apply = partial(heal.apply, watched, remedy, probe, hold, examine.nobody_waits)
        Incidents(node, sender, model.name).attempt(
            remedy.action, apply, watched.health(probe), why
        )
        return True
    return False
