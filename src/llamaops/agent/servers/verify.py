"""Running a list of checks on a server's models, and saving their verdicts."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from ..errors import Failure
from ..probe.checks import HEALTH, SHORT_REQUEST_TIMEOUT, START
from ..probe.health import Health
from ..probe.instance import Instance
from ..probe.probe import Check, Probe
from ..probe.questions import Answer
from ..probe.ready import Ready
from ..state import lock
from ..verdict import Verdict
from . import request_log
from .base import Server, chosen
from .drain import drain

MAX_ATTEMPTS = 2  # times to join the queue, when other clients keep the speed from being measured
MAX_LOADS = 3


StaysInQueue = Callable[[], bool] | None


def always() -> bool:
    """Keep a probe's place in the queue of a server that is in use, for as long as it advances."""
    return True


def check_now(server: Server, model: str = "") -> Health:
    """Probe each loaded model. This waits for no load or long request, and wakes no model."""
    probes = []
    for instance in chosen(server.instances(HEALTH, SHORT_REQUEST_TIMEOUT), model):
        _count_requests(instance)
        probe = Probe(instance, SHORT_REQUEST_TIMEOUT).examine([*HEALTH, *server.own_checks])
        _count_requests(instance, probe.evidence.answers)
        server.save(probe)
        probes.append(probe)
    return health_of(server, probes)


def _count_requests(instance: Instance, ours: Sequence[Answer] = ()) -> None:
    if lock.holder("server"):  # its holder's requests are not clients'
        request_log.skip(instance)
    else:
        request_log.count(instance, instance.read_log(), ours)


def wait_for_load(server: Server, sizes: Mapping[str, int] | None = None) -> bool:
    """Wait for as long as the models' loads make progress. Return True if none has failed."""
    checks = [Ready(sizes)]
    probes = [Probe(it, math.inf).examine(checks) for it in server.instances(checks, math.inf)]
    return all(probe.is_undecided or probe.verdict.name == "asleep" for probe in probes)


def verify(server: Server, model: str = "", stays_in_queue: StaysInQueue = None) -> Health:
    """Wait for each model that is loaded or loading, and check its answer and its speed.

    With none loaded, the first is loaded. `model` names the only one to load and check.
    """
    instances = chosen(server.instances(START, math.inf), model)
    is_only_a_proof = False
    if model or all(it.found.service == "unloaded" for it in instances):
        _load(server, instances[0])
        is_only_a_proof = not model
    probes = [verify_one(server, it, START, stays_in_queue) for it in instances]
    if is_only_a_proof:
        unload_if_on_demand(instances[0], probes[0])
    return health_of(server, probes)


def verify_all(server: Server, checks: Sequence[Check]) -> Health:
    """Load and check every deployed model, up to the first that fails."""
    instances = server.instances(checks, math.inf)
    deployed = [it for it in instances if it.is_deployed] or instances
    probes: list[Probe] = []
    for instance in reversed(deployed):  # so that the first ones are left loaded
        probes.insert(0, load_and_verify(server, instance, checks))
        if probes[0].verdict.name != "ok":
            break
        unload_if_on_demand(instance, probes[0])
    return health_of(server, probes)


def unload_if_on_demand(before: Instance, probe: Probe) -> None:
    """Unload a sound model that was loaded only to be checked. It may not fit beside the next."""
    is_on_demand = before.container and before.container.env.get("LOAD_ON_STARTUP") == "off"
    if is_on_demand and before.found.service == "unloaded" and probe.verdict.name == "ok":
        work = probe.queue.read_workload()
        with suppress(Failure):
            if not (work and work.requests):
                probe.instance.unload()


def verify_one(
    server: Server,
    instance: Instance,
    checks: Sequence[Check],
    stays_in_queue: StaysInQueue = None,
) -> Probe:
    for attempt in range(MAX_ATTEMPTS):
        if attempt or instance.name:  # one of several may have been loaded or evicted meanwhile
            instance = server.instance(instance.name, checks, math.inf)
        probe = Probe(instance, math.inf).examine([*checks, *server.own_checks], stays_in_queue)
        if probe.verdict.name != "busy" or (stays_in_queue and not stays_in_queue()):
            break
    request_log.skip(instance)
    server.save(probe)
    return probe


def health_of(server: Server, probes: Sequence[Probe]) -> Health:
    return combine([probe.instance for probe in probes], list(map(server.health, probes)))


def combine(instances: Sequence[Instance], healths: Sequence[Health]) -> Health:
    """Return a server's health, from that of each instance."""
    for instance, health in zip(instances, healths, strict=True):
        if not instance.name:
            return health
    return Health.of_several(healths, instances[0].group)


def load_and_verify(server: Server, instance: Instance, checks: Sequence[Check]) -> Probe:
    """Load and check a model. If a client's request for another evicts it, try again."""
    if not instance.name:
        return verify_one(server, instance, checks)
    for _ in range(MAX_LOADS):
        _load(server, server.instance(instance.name, [Ready()], math.inf))
        probe = verify_one(server, instance, checks)
        if probe.verdict.name == "ok" or server.instance(instance.name, [Ready()]).has_room:
            return probe
    evicted = Verdict("busy", "requests for the other models kept evicting it")
    probe.record(process="running", finding=evicted)
    return probe


def _load(server: Server, model: Instance) -> None:
    """Load a model that is not loaded. If that evicts another, requests get time to finish."""
    if model.found.service != "unloaded":
        return
    if not model.has_room:
        wait_for_load(server)
        with suppress(Failure):
            drain(server)
    model.load()
