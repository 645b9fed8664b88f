"""Deciding when to ask a model whose server has no counters and no log to follow."""

from dataclasses import dataclass

from .. import clock
from ..probe.checks import RightAnswer
from ..probe.instance import Use
from ..probe.probe import Probe
from ..state import models, store
from ..state.settings import NodeSettings
from . import schedule

FILE = "use.json"
BLIND_INTERVAL = 300  # seconds between probes of a server that shows no traffic at all


@dataclass(frozen=True)
class LastUse:
    """What is carried from pass to pass. Times are monotonic."""

    mark: str | None
    since: float  # when the mark last changed, or the model was last probed
    working_since: float | None = None  # when its first request after the last probe was seen


def forget(model: str) -> None:
    """Make the next load of a model count as its first use."""
    (store.RUNTIME / models.file(model, FILE)).unlink(missing_ok=True)


class BlindScheduler:
    def __init__(self, node: NodeSettings, probe: Probe) -> None:
        self.node = node
        self.probe = probe
        self.file = store.RUNTIME / models.file(probe.instance.name, FILE)

    def run(self, *, urgent: bool) -> None:
        model = self.probe.instance
        use = model.use()
        last = self._updated(use)
        if urgent or self._is_due(last, use):
            self.probe.examine([RightAnswer()], stays_in_queue=lambda: True)
            last = LastUse(model.use().mark, clock.monotonic())
        store.save(self.file, last)

    def _updated(self, use: Use) -> LastUse:
        last = store.load(self.file, LastUse)
        if last and last.mark == use.mark:
            return last
        now = clock.monotonic()
        return LastUse(use.mark, now, (last and last.working_since) or now)

    def _is_due(self, last: LastUse, use: Use) -> bool:
        node = self.node
        now = clock.monotonic()
        spares_prompts = node.probe_after_traffic is False
        limit = node.probe_interval
        if use.busy:  # a hung model also reports busy, so probe it after the stall time
            limit = node.stall_seconds
        elif not use.mark and not spares_prompts:
            limit = min(limit, BLIND_INTERVAL)
        worked = 0 if last.working_since is None else now - last.working_since + node.interval
        longest = schedule.MAX_UNPROBED * node.probe_interval
        return schedule.is_due(
            schedule.Unverified(seconds=worked),
            now,
            spares_prompts=spares_prompts,
            busy=use.busy,
            is_long_quiet=now - last.since >= limit or worked >= longest,
        )
