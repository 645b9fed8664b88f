"""The watchdog's target when it watches another engine."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from .. import clock
from ..clock import polling
from ..probe import engine_probe
from ..probe.engine_probe import EngineProbe
from ..probe.health import Health
from ..probe.server_probe import SHORT_REQUEST_TIMEOUT
from ..progress import duration
from ..state import last_verdict, lock, settings, store
from ..state.settings import EngineSettings, NodeSettings
from ..system.redact import command_name
from . import diagnostics, schedule
from .target import Diagnostics, Remedy, Target, is_confirmed, run_restart_command, stall_factor

STATE_FILE = store.RUNTIME / "engine.json"
BLIND_INTERVAL = 300  # seconds between probes of an engine that shows no traffic
UNLOAD_TIMEOUT = 15  # seconds for an unloaded model to leave the list


@dataclass(frozen=True)
class ModelUse:
    """What the watchdog knows of one loaded model. Times are monotonic."""

    used: str | None  # a value that the engine changes with each request
    since: float  # when that value last changed, or the model was last probed
    working_since: float | None = None  # when its first request after the last probe was seen
    faulty: bool = False  # at the last probe


@dataclass(frozen=True)
class EngineState:
    models: dict[str, ModelUse] = field(default_factory=dict)  # the loaded ones
    loading: dict[str, float] = field(
        default_factory=dict
    )  # when each loading model was first seen


class EngineTarget(Target):
    def __init__(self, node: NodeSettings, engine: EngineSettings) -> None:
        self.node, self.engine, self.key = node, engine, settings.secrets().api_key
        self.probes = engine_probe.for_each_model(node, self.key)
        self.probe = self.probes[0]
        self.state = store.load(STATE_FILE, EngineState) or EngineState()

    def check(self, *, urgent: bool, warn: Callable[[str], None]) -> Health | None:
        uses, informative = {}, []
        for probe in self.probes:
            probe.check_passive(probe.stall)  # it may be restarting by itself
            if probe.loaded and probe.is_undecided:
                use = _updated(self.state.models.get(probe.model), probe.loaded.used)
                due = urgent or self._is_due(use, busy=probe.loaded.busy)
                uses[probe.model] = self._ask(probe) if due else use
            probe.try_loading_if_due()
            if probe.evidence.answers or not probe.is_undecided:
                informative.append(probe)
            if probe.verdict.name in ("down", "wedged"):
                break  # each other model would take as long to say the same
        loading = [probe.model for probe in informative if probe.verdict.name == "loading"]
        since = {model: self.state.loading.get(model, clock.monotonic()) for model in loading}
        store.save(STATE_FILE, EngineState(uses, since))
        if not informative or lock.holder("server"):
            return None
        self.probe = engine_probe.worst([self._with_deadline(probe) for probe in informative])
        verdict = self.probe.verdict
        unasked = any(use.faulty or verdict.name == "asleep" for use in uses.values())
        if unasked and not verdict.is_fault:
            return None  # another model's last verdict says more
        return engine_probe.save_verdict(self.probe)

    def confirm(self) -> Health:
        first, second = self.probe, self._new_probe()
        second.stall *= stall_factor(first)
        second.check_passive(SHORT_REQUEST_TIMEOUT)
        second.check_answer()
        second.try_loading_if_due()
        self.probe = first if is_confirmed(first, self._with_deadline(second)) else second
        if not self.probe.verdict.is_fault:
            STATE_FILE.unlink(missing_ok=True)
        return engine_probe.save_verdict(self.probe)

    def diagnostics(self) -> Diagnostics:
        listing = self.probe.api.request(self.probe.engine.listing, 2)
        return diagnostics.collect(self.probe, self.probe.gpu) | {"loaded.json": listing.text}

    def remedies(self) -> Iterator[Remedy]:
        if self.probe.loaded:
            yield Remedy("unload", self.probe.model, self._unload)
        yield Remedy("restart", f"with `{command_name(self.engine.restart)}`", self._restart)

    def is_verified(self) -> bool:
        """Accept a right answer or an unloaded model. Unloading the model clears its fault."""
        last = last_verdict.load()
        return last is not None and last.verdict.name in ("ok", "asleep")

    def _is_due(self, use: ModelUse, *, busy: bool) -> bool:
        node, now = self.node, clock.monotonic()
        spares_prompts, limit = node.probe_after_traffic is False, node.probe_interval
        if busy:  # a hung model also reports busy, so probe it after the stall time
            limit = node.stall_seconds
        elif not use.used and not spares_prompts:
            limit = min(limit, BLIND_INTERVAL)
        worked = 0 if use.working_since is None else now - use.working_since + node.interval
        return schedule.is_due(
            schedule.Unverified(seconds=worked),
            now,
            spares_prompts=spares_prompts,
            busy=busy,
            is_long_quiet=now - use.since >= limit,
        )

    def _ask(self, probe: EngineProbe) -> ModelUse:
        self._ask_and_wait(probe)
        after = self._new_probe(probe.model)
        after.check_ready()
        used = after.loaded.used if after.loaded else None
        return ModelUse(used, clock.monotonic(), faulty=probe.verdict.is_fault)

    def _with_deadline(self, probe: EngineProbe) -> EngineProbe:
        lasted = clock.monotonic() - self.state.loading.get(probe.model, math.inf)
        if probe.verdict.name == "loading" and lasted > self.engine.longest_request:
            probe.record(activity="stalled", detail=f"it has been loading for {duration(lasted)}")
        return probe

    def _ask_and_wait(self, probe: EngineProbe) -> None:
        """Ask, and wait for up to the longest request.

        Engines show no progress, so a queue looks like a hang.
        """
        probe.check_answer()
        if probe.timed_out and probe.is_undecided:
            probe.stall = self.engine.longest_request
            probe.check_answer()
        if probe.timed_out and probe.is_undecided:
            words = f"no answer for {probe.stall:.0f} s, which is longer than any request may take"
            probe.record(activity="stalled", detail=words)

    def _unload(self) -> Health:
        self.probe.engine.unload(self.probe.loaded.name if self.probe.loaded else self.probe.model)
        if self._wait_until_unloaded(UNLOAD_TIMEOUT):
            return self._verify()
        health = self.probe.health()
        return replace(
            health, verdict=replace(health.verdict, reason="the engine did not unload it")
        )

    def _restart(self) -> Health:
        run_restart_command(self.engine.restart)
        self._wait_until_unloaded(
            self.node.stall_seconds
        )  # the command may return before the restart
        return self._verify()

    def _wait_until_unloaded(self, timeout: float) -> bool:
        for _ in polling(timeout, 0.3):
            after = self._new_probe()
            after.check_ready()
            if (
                after.verdict.name in ("asleep", "down", "loading")
                and after.evidence.service != "silent"
            ):
                return True
        return False

    def _verify(self) -> Health:
        """Load the model again if it was loaded, as its users had it, and ask it."""
        probe = self._new_probe()
        probe.check_passive(probe.stall)
        if self.probe.loaded and probe.verdict.name == "asleep":
            probe.loaded = self.probe.loaded
            probe.record(service="ready")
            self._ask_and_wait(probe)
            probe.check_passive()
        else:
            self._ask_and_wait(probe)
            probe.try_loading_if_due()
        STATE_FILE.unlink(missing_ok=True)
        return engine_probe.save_verdict(probe)

    def _new_probe(self, model: str = "") -> EngineProbe:
        return EngineProbe(self.node, self.engine, self.key, model or self.probe.model)


def _updated(use: ModelUse | None, used: str | None) -> ModelUse:
    if use and use.used == used:
        return use
    now = clock.monotonic()
    return ModelUse(used, now, (use and use.working_since) or now, bool(use and use.faulty))
