"""The watchdog's two looks at a model: the one of each pass, and the one that confirms a fault."""

from collections.abc import Callable

from .. import clock
from ..clock import Moment
from ..probe.checks import SHORT_REQUEST_TIMEOUT, STATUS, AnswerAndSpeed
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..servers import request_log
from ..servers.base import Server
from ..state import last_verdict, lock
from ..state.last_verdict import LastVerdict
from ..verdict import Verdict
from . import blind_scheduler
from .restarts import Restarts, is_left_to_docker
from .scheduler import ProbeScheduler

CHECKS = (*STATUS, Restarts())  # of every pass; a scheduler says when the model is also asked
CRASHED = Verdict("loading", "it has died, and Docker is restarting it")
START_SECONDS = 30  # for a unit or a script to start a server that the operator runs
DOCKER_RESTART_SECONDS = 3  # in which Docker restarts a server that has crashed


def look(
    server: Server, model: Instance, *, urgent: bool, warn: Callable[[str], None]
) -> Probe | None:
    """Check a model, and ask it if that is due. Return None if nothing was learnt.

    `warn` is called with each anomaly in its traffic.
    """
    probe = Probe(model).examine(CHECKS)
    if probe.is_undecided and model.container:
        ProbeScheduler(server.node, probe).run(urgent=urgent, warn=warn)
    elif probe.is_undecided:
        blind_scheduler.BlindScheduler(server.node, probe).run(urgent=urgent)
    elif probe.verdict.name == "asleep":
        blind_scheduler.forget(model.name)
    probe.examine(server.own_checks)
    answers = probe.evidence.answers
    was_not_asked = probe.is_undecided and not answers
    was_crowded_out = probe.verdict.name == "busy" and not any(it.finish for it in answers)
    if was_not_asked or was_crowded_out or lock.holder("server"):
        return None
    server.save(probe)
    return probe


def confirm(server: Server, first: Probe) -> Probe | None:
    """Check a fault a second time. Return None if the model is gone, or Docker restarts it.

    The caller holds the lock.
    """
    fault = first.verdict.name
    if fault == "down" or first.evidence.service == "silent":
        server.wait_for_process(START_SECONDS)
    if fault == "down":
        clock.sleep(DOCKER_RESTART_SECONDS)
    timeout_confirms = fault in ("wedged", "garbage")
    stall_share = 1 / 8 if timeout_confirms else 1
    model = server.instance(first.instance.name, CHECKS, SHORT_REQUEST_TIMEOUT, stall_share)
    if model.name != first.instance.name:
        return None
    second = Probe(model, SHORT_REQUEST_TIMEOUT, stall_share)
    checks = [*CHECKS, AnswerAndSpeed(), *server.own_checks]
    second.examine(checks, None if timeout_confirms else nobody_waits)
    request_log.count(model, model.read_log(), second.evidence.answers)
    probe = first if _stands(first, second) else second
    if (
        probe.verdict.name == "down"
        and not model.name
        and is_left_to_docker(first.instance.container)
    ):
        last_verdict.save(LastVerdict(CRASHED, Moment.now(), None), "", ("",))
        return None
    server.save(probe)
    return probe


def nobody_waits() -> bool:
    """Return True unless a change is waiting. The watchdog gives way to an operator's change."""
    return not lock.holder("change")


def _stands(first: Probe, second: Probe) -> bool:
    """Only progress clears a hang, and only an answer clears garbage."""
    if first.verdict.name == "wedged":
        return second.verdict.name == "wedged" or (second.timed_out and second.is_undecided)
    no_answer = second.timed_out and second.verdict.name != "garbage"
    return first.verdict.name == "garbage" and no_answer
