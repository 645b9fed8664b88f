"""One pass of the watchdog, as its timer runs it."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial

from .. import clock, progress
from ..errors import Failure, refusal
from ..probe.health import Health
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..servers.base import Server
from ..servers.kinds import server_of
from ..stack import server as container
from ..state import last_verdict, lock, releases, settings, usage
from ..state.settings import NodeSettings
from . import (
    budget,
    diagnostics,
    examine,
    incident,
    logfile,
    metrics,
    outage,
    pause,
    review,
    scheduler,
)
from .incident import Incidents
from .outbox import AlertSender


def run_once() -> None:
    progress.listen(logfile.write)
    guard_once(settings.installed(), _server)


def guard_once(node: NodeSettings, find: Callable[[NodeSettings], Server | None]) -> None:
    def write_metrics() -> None:
        metrics.write(node, incident.all_open())

    with (
        lock.hold("watchdog", "a pass of the watchdog"),
        AlertSender(node, write_metrics) as sender,
        outage.reported(node, sender),
    ):
        pause.expire()
        if (period := container.stop_period()) and period.left() <= 0:
            from . import timed_stop  # most passes need none of its imports

            timed_stop.end_if_due(node)
        if _may_act() and (server := find(node)):
            _guard(server, sender)
    write_metrics()


def _may_act() -> bool:
    return not pause.current() and not lock.holder("server")


def _server(node: NodeSettings) -> Server | None:
    """Return what is to be watched. An interrupted change is undone first."""
    if node.engine:
        return server_of(node)
    if releases.PENDING.exists():
        from ..servers import recovery

        try:
            recovery.recover(node)
        except Failure:  # such as a hung Docker, which the remedies can cure
            if not releases.current():
                raise
    if releases.current():
        _notice_a_start_by_hand()
        return server_of(settings.installed())  # the recovery may have restored the settings
    from ..stack.release_files import lost_releases

    if lost := lost_releases(node):
        raise refusal("", lost.text, lost.fix)
    return None


def _notice_a_start_by_hand() -> None:
    if container.STOPPED.exists():
        with suppress(Failure), lock.hold("server", "the watchdog"):
            if (found := container.inspect()) and found.running:
                container.STOPPED.unlink(missing_ok=True)


def _guard(server: Server, sender: AlertSender) -> None:
    models = server.instances(examine.CHECKS)
    names = [model.name for model in models]

    def find_and_check(name: str) -> None:
        if _may_act() and (model := server.instance(name, examine.CHECKS)).name == name:
            _check_and_heal(server, model, sender)

    if len(models) == 1:
        _check_and_heal(server, models[0], sender)
    else:
        from . import rounds  # one model needs no threads

        rounds.check_each(names, find_and_check, server.node.interval)
    if models[0].name or Probe(models[0]).is_undecided:  # the list of models is known
        _settle_other_incidents(server.node, sender, names)
    if _may_act():
        review.server(server, models, sender)


def _settle_other_incidents(node: NodeSettings, sender: AlertSender, names: list[str]) -> None:
    for name in incident.all_open().keys() - names:
        incidents = Incidents(node, sender, name)
        if name:
            incidents.close("it is no longer served")
        else:  # the whole server was at fault, and lists its models again
            verdicts = {last.verdict.name for last in last_verdict.each().values()}
            incidents.observe(None, verified=bool(verdicts & {"ok", "asleep"}))


def _check_and_heal(server: Server, model: Instance, sender: AlertSender) -> None:
    incidents = Incidents(server.node, sender, model.name)
    last = last_verdict.load(model.name)
    probe = examine.look(server, model, urgent=incidents.is_unsettled(), warn=incidents.suspect)
    health = server.health(probe) if probe else None
    if health and not health.verdict.is_fault and (not last or last.verdict != health.verdict):
        incidents.report(health.verdict.name, health.verdict.reason)
    if probe and health and health.verdict.is_fault and not _is_already_reported(incidents, health):
        with ExitStack() as held:
            try:
                held.enter_context(lock.hold("server", "the watchdog"))
            except Failure:
                return  # a change holds the lock, and has caused what was seen
            probe = examine.confirm(server, probe)
            health = server.health(probe) if probe else None
            if probe and health and health.verdict.is_fault and not pause.current():
                health = _respond(server, probe, incidents, health)
    elif probe and not incidents.open:
        review.speed(server, probe, sender)
    incidents.observe(health, verified=_is_verified(server.node, model, incidents))


def _is_verified(node: NodeSettings, model: Instance, incidents: Incidents) -> bool:
    """Accept a right answer. Accept an unloaded model too, whose fault has ended with its process."""
    last = last_verdict.load(model.name)
    state = scheduler.load(model.name)
    is_suspect = incidents.open and incidents.open.fault == incident.SUSPECT
    # A probe clears a sign for one interval. If it then returns, that is the same incident.
    if is_suspect and state and clock.monotonic() - state.suspected < 1.25 * node.probe_interval:
        return False
    can_be_unloaded = model.name or not model.container
    proofs = ("ok", "asleep") if can_be_unloaded else ("ok",)
    return last is not None and last.verdict.name in proofs


def _is_already_reported(incidents: Incidents, health: Health) -> bool:
    node = incidents.node
    is_spent = budget.current(node, incidents.model).exhausted
    nothing_to_do = node.observe_only or not health.is_curable or is_spent
    return nothing_to_do and incidents.has_announced(health.verdict.name)


def _respond(server: Server, probe: Probe, incidents: Incidents, health: Health) -> Health:
    """Save the evidence, alert the operator, and try each remedy for as long as one could help."""
    from ..servers import heal  # most passes need none of these imports
    from ..stack.hold import Hold

    node, model = server.node, probe.instance
    evidence = partial(diagnostics.collect, probe)
    if not health.is_curable:
        incidents.begin(health, "It is left running: a restart would not help.", evidence)
    elif node.observe_only:
        incidents.begin(health, "The watchdog is in observe-only mode, and does nothing.", evidence)
        remedy = next(server.remedies(probe))
        progress.report("observed", f"it would {remedy.action} {remedy.words}")
        incidents.record(f"would-{remedy.action}", "observed", health, remedy.words)
    elif not budget.spend(node, model.name):
        incidents.give_up(health, evidence)
    else:
        incidents.begin(health, "It is being restarted.", evidence, acting=True)
        if model.container and health.verdict.name in ("down", "garbage", "wedged"):
            usage.add_crash(model.profile)
        with closing(Hold(node)) as hold:
            for remedy in server.remedies(probe):
                progress.report(remedy.verb, f"{remedy.words}, for {health.verdict.name}")
                apply = partial(heal.apply, server, remedy, probe, hold, examine.nobody_waits)
                health = incidents.attempt(remedy.action, apply, health)
                if not health.is_curable:
                    break
        if health.lasting_cause:  # a restart has shown it, and the first alert could not
            incidents.give_up(health, evidence)
    return health
