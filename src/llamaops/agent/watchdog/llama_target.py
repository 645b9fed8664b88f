"""The watchdog's targets that are a llama-server: the deployed one, or one that the operator runs."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .. import clock
from ..errors import Failure
from ..probe import model_probe
from ..probe.foreign_probe import ForeignProbe
from ..probe.health import Health
from ..probe.model_probe import ModelProbe
from ..probe.server_probe import SHORT_REQUEST_TIMEOUT, ServerProbe
from ..stack import server
from ..state import last_verdict, lock
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system.commands import run
from ..system.redact import command_name
from . import diagnostics, restarts
from .scheduler import ProbeScheduler
from .target import Diagnostics, Remedy, Target, is_confirmed, run_restart_command, stall_factor

START_SECONDS = 30  # for a unit or a script to start a server that the operator runs
DOCKER_RESTART_SECONDS = 3  # seconds in which Docker restarts a server that has crashed


class LlamaTarget(Target):
    """How a llama-server is checked, whoever runs it."""

    def __init__(self, node: NodeSettings) -> None:
        self.node = node
        self.probe = self._new_probe()

    @abstractmethod
    def _new_probe(self, factor: float = 1) -> ServerProbe: ...

    def check(self, *, urgent: bool, warn: Callable[[str], None]) -> Health | None:
        probe = self.probe
        _check_passive(probe)
        if probe.is_undecided and probe.evidence.kind != "router":
            scheduler = ProbeScheduler(probe)
            if not scheduler.run(urgent=urgent, warn=warn):
                return None
        has_answered = any(answer.finish for answer in probe.evidence.answers)
        if lock.holder("server") or (probe.verdict.name == "busy" and not has_answered):
            return None
        probe.save_verdict()
        return probe.health()

    def confirm(self) -> Health:
        first = self.probe
        if first.verdict.name == "down":
            clock.sleep(DOCKER_RESTART_SECONDS)
        second = self._new_probe(stall_factor(first))
        _check_passive(second, SHORT_REQUEST_TIMEOUT)
        if first.verdict.name not in (
            "wedged",
            "garbage",
        ):  # for those two, a timeout confirms the fault
            second.stays_in_queue = _nobody_waits
        second.check_answer_and_speed()
        self.probe = first if is_confirmed(first, second) else second
        self.probe.save_verdict()
        return self.probe.health()

    def diagnostics(self) -> Diagnostics:
        probe, container = self.probe, self.probe.container
        files = diagnostics.collect(probe, probe.gpu)
        if container and probe.docker_answers:
            files["server.log"] = "\n".join(container.safe_lines(2000))
        if probe.evidence.service == "ready" and probe.evidence.kind != "router":
            files["slots.json"] = diagnostics.numbers_in(probe.api.request("/slots", 2).text)
            files["metrics.txt"] = probe.api.request("/metrics", 2).text
        return files

    def is_verified(self) -> bool:
        last = last_verdict.load()
        return last is not None and last.verdict.name == "ok"

    def models(self) -> list[str] | None:
        if self.probe.evidence.kind != "router":
            return [] if self.probe.container else None
        return [probe.model for probe in model_probe.of_router(self.probe)] or None

    def model_target(self, name: str) -> Target:
        return ModelTarget(self, name)

    def new_router_probe(self) -> ServerProbe:
        (probe := self._new_probe()).find(timeout=0)
        return probe


class ModelTarget(LlamaTarget):
    """One model of a router. It is healed alone, and the router is restarted only if that fails."""

    probe: ModelProbe

    def __init__(self, router: LlamaTarget, model: str) -> None:
        self.router, self.model = router, model
        super().__init__(router.node)

    def is_verified(self) -> bool:
        """Accept a right answer or an unloaded model, whose fault has ended with its process."""
        last = last_verdict.load(self.model)
        return last is not None and last.verdict.name in ("ok", "asleep")

    def remedies(self) -> Iterator[Remedy]:
        yield Remedy("reload", self.model, self._reload)
        restart = next(self.router.remedies())
        yield Remedy(restart.action, restart.words, partial(self._after, restart))

    def _reload(self) -> Health:
        if not self.probe.unload():
            health = self.probe.health()
            return replace(health, verdict=replace(health.verdict, reason="it does not unload"))
        return self._load_and_verify()

    def _after(self, restart: Remedy) -> Health:
        from ..release.drain import drain

        with suppress(Failure):  # the other models' requests get their time, but no more
            drain(self.node, self.router.new_router_probe(), skip=self.model)
        health = restart.apply()
        return self._load_and_verify() if self.router.new_router_probe().is_undecided else health

    def _load_and_verify(self) -> Health:
        from ..probe import gate

        # Build 9222 keeps an order to stop a process that was dead already, and applies it to the
        # next one. So a load that ends at once gets a second try.
        for _ in range(2):
            (probe := self._new_probe()).locate()
            if probe.has_room:  # otherwise a client's model has taken its place
                probe.load()
            health = gate.verify_one(self._new_probe, stays_in_queue=_nobody_waits)[1]
            if health.verdict.name not in ("down", "asleep"):
                break
        return health

    def _new_probe(self, factor: float = 1) -> ModelProbe:
        return ModelProbe(self.router.new_router_probe(), self.model, factor)


class ForeignTarget(LlamaTarget):
    def __init__(self, node: NodeSettings, restart: tuple[str, ...]) -> None:
        super().__init__(node)
        self.restart = restart

    def confirm(self) -> Health:
        if self.probe.verdict.name == "down":  # its unit may be about to start it
            self._new_probe().wait_for_process(START_SECONDS)
        return super().confirm()

    def remedies(self) -> Iterator[Remedy]:
        yield Remedy("restart", f"with `{command_name(self.restart)}`", self._restart)

    def _ask_for_restart(self) -> None:
        run_restart_command(self.restart)

    def _restart(self) -> Health:
        self._ask_for_restart()
        probe = self._new_probe()
        probe.wait_for_process(self.node.stall_seconds)
        probe.stays_in_queue = _nobody_waits
        probe.check_passive(math.inf)
        probe.check_answer_and_speed()
        probe.save_verdict()
        return probe.health()

    def _new_probe(self, factor: float = 1) -> ForeignProbe:
        return ForeignProbe(self.node, factor)


class DeployedTarget(LlamaTarget):
    def __init__(self, node: NodeSettings, release: Release) -> None:
        self.release = release
        super().__init__(node)

    def check(self, *, urgent: bool, warn: Callable[[str], None]) -> Health | None:
        if server.STOPPED.exists():
            _notice_a_start_by_hand()
        return super().check(urgent=urgent, warn=warn)

    def remedies(self) -> Iterator[Remedy]:
        if self.probe.docker_answers or not self.node.restart_docker:
            yield Remedy("restart", f"release {self.release.number}", self._restart)
            self.probe = self._new_probe()
            self.probe.check_passive()
        if self.node.restart_docker and self._is_dockers_fault():
            yield Remedy("restart-docker", "Docker, and the server", self._restart_docker)

    def _is_dockers_fault(self) -> bool:
        """Say whether Docker is hung, or fails to give the server a GPU that works in the node."""
        probe, card = self.probe, self.probe.evidence.card
        if not probe.docker_answers:
            return True
        if not card or card.fault or not probe.container:
            return False
        if probe.verdict.name == "down":
            return bool(probe.gpu.start_failure(probe.container.start_log()))
        return probe.verdict.name == "cpu-fallback"

    def _restart(self) -> Health:
        from ..release.heal import heal  # most passes need none of its imports

        health = heal(self.node, _nobody_waits)
        # Each model of a router has a target of its own.
        return self.new_router_probe().health() if health.models else health

    def _restart_docker(self) -> Health:
        run("systemctl", "restart", "docker.service", timeout=300)
        return self._restart()

    def _new_probe(self, factor: float = 1) -> ServerProbe:
        return ServerProbe(self.node, self.release.baselines, factor)


def _nobody_waits() -> bool:
    """Say whether no change is waiting. The watchdog gives up the lock to an operator's change."""
    return not lock.holder("change")


def _check_passive(probe: ServerProbe, timeout: float = 0) -> None:
    probe.check_passive(timeout)
    probe.check_access()
    if not probe.container or probe.model:
        return
    if probe.evidence.service in ("ready", "asleep"):
        restarts.notice(probe.container)
    elif probe.verdict.name == "loading" and (words := restarts.crash_loop(probe.container)):
        probe.record(process="exited", detail=words)


def _notice_a_start_by_hand() -> None:
    with suppress(Failure), lock.hold("server", "the watchdog"):
        if (container := server.inspect()) and container.running:
            server.STOPPED.unlink(missing_ok=True)
