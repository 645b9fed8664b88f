"""Guarding a server of another engine."""

import math
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from .. import clock
from ..clock import polling
from ..probe import engine_probe
from ..probe.engine_probe import EngineExamination
from ..probe.health import Health
from ..probe.server_probe import PATIENCE
from ..progress import duration
from ..state import last_verdict, lock, settings, store
from ..state.settings import Guarded, Node
from ..system.commands import run
from . import diagnostics
from .target import Papers, Remedy, Ward, haste, still_stands

NOTES = store.RUNTIME / "engine.json"
BLIND_INTERVAL = 300  # seconds between probes of an engine that shows no traffic
UNLOADING = 15  # seconds for an unloaded model to leave the list


@dataclass(frozen=True)
class Use:
    """Times are monotonic."""

    used: str | None  # the engine's mark, as last seen
    since: float
    asked: float | None = None
    traffic: bool = True  # since then
    faulty: bool = False  # at that probe


@dataclass(frozen=True)
class Notes:
    models: dict[str, Use] = field(default_factory=dict)  # the loaded ones
    loading: dict[str, float] = field(default_factory=dict)  # and since when


class EngineWard(Ward):
    def __init__(self, node: Node, guarded: Guarded) -> None:
        self.node, self.guarded, self.key = node, guarded, settings.secrets().api_key
        self.everyone = engine_probe.each(node, self.key)
        self.seen, self.notes = self.everyone[0], store.load(NOTES, Notes) or Notes()

    def glance(self, *, urgent: bool, warn: Callable[[str], None]) -> Health | None:
        uses, telling = {}, []
        for seen in self.everyone:
            seen.look(seen.stall)  # it may be restarting by itself
            if seen.loaded and seen.is_open:
                use = _updated(self.notes.models.get(seen.model), seen.loaded.used)
                due = urgent or self._is_due(use, busy=seen.loaded.busy)
                uses[seen.model] = self._probe(seen) if due else use
            seen.try_loading_if_due()
            if seen.evidence.answers or not seen.is_open:
                telling.append(seen)
            if seen.verdict.name in ("down", "wedged"):
                break  # each other model would take as long to say the same
        loading = [seen.model for seen in telling if seen.verdict.name == "loading"]
        since = {model: self.notes.loading.get(model, clock.monotonic()) for model in loading}
        store.save(NOTES, Notes(uses, since))
        if not telling or lock.holder("server"):
            return None
        self.seen = engine_probe.worst([self._with_deadline(seen) for seen in telling])
        verdict = self.seen.verdict
        unasked = any(use.faulty or verdict.name == "asleep" for use in uses.values())
        if unasked and not verdict.is_fault:
            return None  # another model's last verdict says more
        return engine_probe.remember(self.seen)

    def confirm(self) -> Health:
        first, second = self.seen, self._examination()
        second.stall *= haste(first)
        second.look(PATIENCE)
        second.quiz()
        second.try_loading_if_due()
        self.seen = first if still_stands(first, self._with_deadline(second)) else second
        if not self.seen.verdict.is_fault:
            NOTES.unlink(missing_ok=True)
        return engine_probe.remember(self.seen)

    def papers(self) -> Papers:
        listing = self.seen.api.request(self.seen.engine.listing, 2)
        return diagnostics.of(self.seen) | {"loaded.json": listing.text}

    def remedies(self) -> Iterator[Remedy]:
        if self.seen.loaded:
            yield Remedy("unload", self.seen.model, self._unload)
        yield Remedy("restart", f"with `{shlex.join(self.guarded.restart)}`", self._restart)

    def is_verified(self) -> bool:
        """A model that is no longer loaded has taken its fault with it."""
        last = last_verdict.recall()
        return last is not None and last.verdict.name in ("ok", "asleep")

    def _is_due(self, use: Use, *, busy: bool) -> bool:
        node, now = self.node, clock.monotonic()
        if busy:  # so is a hung one, for ever
            return now - max(use.since, use.asked or 0) >= node.stall_seconds
        if node.probe_after_traffic is False:
            return now - use.since >= node.probe_interval
        interval = node.probe_interval if use.used else min(node.probe_interval, BLIND_INTERVAL)
        return use.traffic or use.asked is None or now - use.asked >= interval

    def _probe(self, seen: EngineExamination) -> Use:
        self._insist(seen)
        after = self._examination(seen.model)
        after.knock()
        now = clock.monotonic()
        used = after.loaded.used if after.loaded else None
        return Use(used, now, asked=now, traffic=False, faulty=seen.verdict.is_fault)

    def _with_deadline(self, seen: EngineExamination) -> EngineExamination:
        lasted = clock.monotonic() - self.notes.loading.get(seen.model, math.inf)
        if seen.verdict.name == "loading" and lasted > self.guarded.longest_request:
            seen.note(activity="stalled", detail=f"it has been loading for {duration(lasted)}")
        return seen

    def _insist(self, seen: EngineExamination) -> None:
        """Engines show no progress, so a probe that is kept waiting waits out any real request."""
        seen.quiz()
        if seen.was_kept_waiting and seen.is_open:
            seen.stall = self.guarded.longest_request
            seen.quiz()
        if seen.was_kept_waiting and seen.is_open:
            words = f"no answer for {seen.stall:.0f} s, which is longer than any request may take"
            seen.note(activity="stalled", detail=words)

    def _unload(self) -> Health:
        self.seen.engine.unload(self.seen.loaded.name if self.seen.loaded else self.seen.model)
        if self._leaves_the_list(UNLOADING):
            return self._verify()
        health = self.seen.health()
        return replace(health, verdict=replace(health.verdict, reason="it stays loaded"))

    def _restart(self) -> Health:
        run(*self.guarded.restart, timeout=600)
        self._leaves_the_list(self.node.stall_seconds)  # the command may only have set it going
        return self._verify()

    def _leaves_the_list(self, patience: float) -> bool:
        for _ in polling(patience, 0.3):
            after = self._examination()
            after.knock()
            if (
                after.verdict.name in ("asleep", "down", "loading")
                and after.evidence.service != "silent"
            ):
                return True
        return False

    def _verify(self) -> Health:
        """Load the model again if it was loaded, as its users had it, and ask it."""
        seen = self._examination()
        seen.look(seen.stall)
        if self.seen.loaded and seen.verdict.name == "asleep":
            seen.loaded = self.seen.loaded
            seen.note(service="ready")
            self._insist(seen)
            seen.look()
        else:
            self._insist(seen)
            seen.try_loading_if_due()
        NOTES.unlink(missing_ok=True)
        return engine_probe.remember(seen)

    def _examination(self, model: str = "") -> EngineExamination:
        return EngineExamination(self.node, self.guarded, self.key, model or self.seen.model)


def _updated(use: Use | None, used: str | None) -> Use:
    if use and use.used == used:
        return use
    return Use(used, clock.monotonic(), use.asked if use else None, faulty=bool(use and use.faulty))
