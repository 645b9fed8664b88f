"""One pass of the watchdog, as its timer runs it."""

from collections.abc import Callable
from contextlib import ExitStack

from .. import progress
from ..errors import Failure, refusal
from ..probe.health import Health
from ..state import last_verdict, lock, releases, settings
from ..state.settings import NodeSettings
from . import budget, incident, logfile, metrics, outage, pause
from .incident import Incidents
from .outbox import AlertSender
from .target import Target


def run_once() -> None:
    progress.listen(logfile.write)
    guard_once(settings.installed(), _target)


def guard_once(node: NodeSettings, find: Callable[[NodeSettings], Target | None]) -> None:
    def write_metrics() -> None:
        metrics.write(node, incident.all_open())

    with (
        lock.hold("watchdog", "a pass of the watchdog"),
        AlertSender(node, write_metrics) as sender,
        outage.reported(node, sender),
    ):
        pause.expire()
        if not pause.current() and not lock.holder("server") and (target := find(node)):
            _guard(node, target, sender)
    write_metrics()


def _target(node: NodeSettings) -> Target | None:
    """Return what is to be watched. An interrupted change is undone first."""
    if node.engine and not node.watches_llama_server:
        from .engine_target import EngineTarget

        return EngineTarget(node, node.engine)
    from .llama_target import DeployedTarget, ForeignTarget

    if node.engine:
        return ForeignTarget(node, node.engine.restart)
    if releases.PENDING.exists():
        from ..release import recovery

        try:
            recovery.recover(node)
        except Failure:  # such as a hung Docker, which the remedies below can cure
            if not releases.current():
                raise
    if release := releases.current():
        return DeployedTarget(node, release)
    from ..stack.release_files import lost_releases

    if lost := lost_releases(node):
        raise refusal("", lost.text, lost.fix)
    return None


def _guard(node: NodeSettings, server: Target, sender: AlertSender) -> None:
    """Check and heal the server, and then each of its models if it is a router."""
    _check_and_heal(node, server, Incidents(node, sender))
    if (names := server.models()) is None:
        return
    for gone in incident.all_open().keys() - {"", *names}:
        Incidents(node, sender, gone).close("it is no longer served")

    def check(name: str) -> None:
        if not pause.current() and not lock.holder("server"):
            _check_and_heal(node, server.model_target(name), Incidents(node, sender, name))

    if names:
        from . import rounds  # only a router needs its imports

        rounds.check_each(names, check, node.interval)


def _check_and_heal(node: NodeSettings, target: Target, incidents: Incidents) -> None:
    last = last_verdict.load(target.model)
    health = target.check(urgent=incidents.is_unsettled(), warn=incidents.suspect)
    if health and not health.verdict.is_fault and (not last or last.verdict != health.verdict):
        incidents.report(health.verdict.name, health.verdict.reason)
    if health and health.verdict.is_fault and not _is_already_reported(node, incidents, health):
        with ExitStack() as held:
            try:
                held.enter_context(lock.hold("server", "the watchdog"))
            except Failure:
                return  # a change holds the lock, and has caused what was seen
            health = target.confirm()
            if health.verdict.is_fault and not pause.current():
                health = _respond(node, target, incidents, health)
    incidents.observe(health, verified=target.is_verified())


def _is_already_reported(node: NodeSettings, incidents: Incidents, health: Health) -> bool:
    is_spent = budget.current(node, incidents.model).exhausted
    nothing_to_do = node.observe_only or not health.is_curable or is_spent
    return nothing_to_do and incidents.has_announced(health.verdict.name)


def _respond(node: NodeSettings, target: Target, incidents: Incidents, health: Health) -> Health:
    """Save the evidence, alert the operator, and try each remedy until no restart could help further."""
    if not health.is_curable:
        incidents.begin(health, "It is left running: a restart would not help.", target.diagnostics)
    elif node.observe_only:
        incidents.begin(
            health, "The watchdog is in observe-only mode, and does nothing.", target.diagnostics
        )
        remedy = next(target.remedies())
        progress.report("observed", f"it would {remedy.action} {remedy.words}")
        incidents.record(f"would-{remedy.action}", "observed", health, remedy.words)
    elif not budget.spend(node, target.model):
        incidents.give_up(health, target.diagnostics)
    else:
        incidents.begin(health, "It is being restarted.", target.diagnostics, acting=True)
        for remedy in target.remedies():
            progress.report(remedy.verb, f"{remedy.words}, for {health.verdict.name}")
            health = incidents.attempt(remedy, health)
            if not health.is_curable:
                break
        if health.lasting_cause:  # a restart has shown it, and the first alert could not
            incidents.give_up(health, target.diagnostics)
    return health
