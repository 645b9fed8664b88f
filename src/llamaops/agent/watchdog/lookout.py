"""Watching a running server's traffic, and asking it a question only when one is due."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .. import store
from ..probe.examination import Examination
from ..probe.log import Log
from ..probe.marking import is_right
from ..system import clock
from . import eviction, suspicion
from .suspicion import Traffic

NOTES = store.RUNTIME / "lookout.json"


@dataclass(frozen=True)
class Notes:
    """What is carried from pass to pass, within one start of the server. Times are monotonic."""

    start: str
    eviction: str  # why a probe may cost a user's cached prompt; empty if it cannot
    moved: float  # when the server was last seen to have worked
    touched: float = 0  # when its queue was last used to look at it
    decodes: float | None = None
    last_step: str = ""
    busy: bool = False
    traffic: Traffic = field(default_factory=Traffic)


def is_due(
    *, careful: bool, traffic: bool, idle_for: float, asked_ago: float | None, interval: float
) -> bool:
    """Whether an idle server is asked. `asked_ago` is None if this start has not been."""
    if careful:
        return idle_for >= interval or (asked_ago is None and not traffic)
    return traffic or asked_ago is None or asked_ago >= interval


class Lookout:
    def __init__(self, seen: Examination) -> None:
        assert seen.container, "only a running server has traffic"
        self.seen, self.node, self.container = seen, seen.node, seen.container
        notes = store.load(NOTES, Notes)
        if not notes or notes.start != self.container.started_at:
            risk = eviction.risk(self.node, self.container, seen.api)
            notes = Notes(self.container.started_at, risk, clock.monotonic())
        self.notes, self._sleep = notes, self.container.number("--sleep-idle-seconds")

    def patrol(self, *, urgent: bool, warn: Callable[[str], None]) -> bool:
        """False if it leaves the examination with nothing to say."""
        seen, log = self.seen, self.seen.read_log()
        if not urgent and self._is_falling_asleep(log):
            return False
        seen.watch()
        if seen.verdict.name == "wedged":
            return True
        traffic = self._take_notes(log)
        if urgent or self.notes.traffic.suspicion:
            self._investigate(warn)
        elif seen.is_open and self._is_due(traffic):
            seen.quiz()
            seen.measure()
        store.save(NOTES, self.notes)
        return bool(seen.evidence.answers)

    def _is_falling_asleep(self, log: Log) -> bool:
        """Even reading its counters would start its idle time anew. A hung server never sleeps."""
        notes, sleep = self.notes, self._sleep
        if not sleep or notes.busy or not notes.touched or log.last_step != notes.last_step:
            return False
        return clock.monotonic() - notes.touched < sleep + 2 * self.node.interval + self.seen.stall

    def _take_notes(self, log: Log) -> bool:
        """Returns whether there has been traffic since the last probe."""
        seen, notes, now, asked = self.seen, self.notes, clock.monotonic(), self.seen.asked
        work = seen.workload
        decodes, busy = work.decodes if work else None, not seen.is_open
        moved = busy or decodes != notes.decodes or log.last_step not in ("", notes.last_step)
        probed = -1 if not asked or asked.task is None else asked.task
        traffic = notes.traffic
        if moved and work:
            sight = suspicion.Sight(
                now,
                work.slots or seen.api.slots(1),
                tuple(answer for answer in log.answers if answer.task > probed),
                work.counters.get("prompt_tokens_total", 0),
                failures=sum(task > probed for task in log.failed),
            )
            traffic = suspicion.observe(
                traffic, sight, seen.evidence.floor, self.node.runaway_tokens
            )
        self.notes = replace(
            notes,
            moved=now if moved else notes.moved,
            touched=now,
            decodes=decodes,
            last_step=log.last_step,
            busy=busy,
            traffic=traffic,
        )
        newer_task = log.last_task is not None and log.last_task > probed
        return newer_task or (decodes or 0) != ((asked and asked.decodes) or 0)

    def _is_due(self, traffic: bool) -> bool:
        asked, wish = self.seen.asked, self.node.probe_after_traffic
        asked_ago = asked.at.age() if asked else None
        idle_for = clock.monotonic() - self.notes.moved
        return is_due(
            careful=bool(self.notes.eviction) if wish is None else not wish,
            traffic=traffic,
            idle_for=idle_for,
            asked_ago=asked_ago,
            interval=math.inf if self._sleep else self.node.probe_interval,
        )

    def _investigate(self, warn: Callable[[str], None]) -> None:
        """Join the queue, so that the probe gets the first slot that is free."""
        seen, traffic, now = self.seen, self.notes.traffic, clock.monotonic()
        found, busy, rest = traffic.suspicion, not seen.is_open, now + self.node.probe_interval
        if found and busy and now < traffic.no_queueing_until:
            return
        if found and busy and found.kind != "limits":  # that can be a client's habit
            warn(found.words)
        seen.note(activity=None)
        seen.quiz()
        seen.measure()
        if found and seen.verdict.name != "busy":
            traffic = suspicion.dismiss(traffic, until=rest)
        elif found and any(map(is_right, seen.evidence.answers)):
            traffic = replace(traffic, no_queueing_until=rest)  # the rest can wait for idleness
        elif found:
            warn(found.words)
        self.notes = replace(self.notes, traffic=traffic)
