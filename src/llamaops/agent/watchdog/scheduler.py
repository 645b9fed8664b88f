"""Watching a running server's traffic, and asking it a question only when one is due."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .. import clock
from ..probe.answers import is_right
from ..probe.log import Log
from ..probe.server_probe import Examination
from ..state import lock, store
from . import anomalies, eviction, pause, schedule
from .anomalies import Traffic
from .schedule import Unverified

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
    unverified: Unverified = field(default_factory=Unverified)

    def vouches(self, start: str, seconds: float) -> bool:
        """Whether the watchdog has seen this start's traffic so lately, and found no fault in it."""
        is_recent = self.start == start and clock.monotonic() - self.touched <= seconds
        has_doubts = self.unverified.doubts >= schedule.MAX_DOUBTS or self.traffic.suspicion
        return is_recent and not has_doubts


class Lookout:
    def __init__(self, seen: Examination) -> None:
        assert seen.container, "only a running server has traffic"
        self.seen, self.node, self.container = seen, seen.node, seen.container
        notes = store.load(NOTES, Notes)
        if not notes or notes.start != self.container.started_at:
            risk = eviction.risk(self.node, self.container, seen.api)
            notes = Notes(self.container.started_at, risk, clock.monotonic())
        self.notes, self._sleep = notes, self.container.number("--sleep-idle-seconds")
        self._on_one_line = self._holds_up_others = False

    def patrol(self, *, urgent: bool, warn: Callable[[str], None]) -> bool:
        """False if it leaves the examination with nothing to say."""
        seen, log = self.seen, self.seen.read_log()
        if not urgent and self._is_falling_asleep(log):
            return False
        seen.watch()
        if seen.verdict.name == "wedged":
            return True
        self._take_notes(log)
        if urgent or self._is_due():
            self._probe(warn)
        store.save(NOTES, self.notes)
        return bool(seen.evidence.answers)

    def _is_falling_asleep(self, log: Log) -> bool:
        """Even reading its counters would start its idle time anew. A hung server never sleeps."""
        notes, sleep = self.notes, self._sleep
        if not sleep or notes.busy or not notes.touched or log.last_step != notes.last_step:
            return False
        return clock.monotonic() - notes.touched < sleep + 2 * self.node.interval + self.seen.stall

    def _take_notes(self, log: Log) -> None:
        seen, notes, now, asked = self.seen, self.notes, clock.monotonic(), self.seen.asked
        work = seen.workload
        decodes, busy = (
            work.decodes if work else None,
            bool(work and work.requests) or not seen.is_open,
        )
        moved = busy or decodes != notes.decodes or log.last_step not in ("", notes.last_step)
        probed = -1 if not asked or asked.task is None else asked.task
        is_used = (log.last_task or 0) > max(probed, 0) or (decodes or 0) != (
            (asked and asked.decodes) or 0
        )
        traffic, unverified = notes.traffic, notes.unverified
        if asked and asked.at.seconds != unverified.probe:
            unverified = Unverified(probe=asked.at.seconds)
        self._on_one_line = self._holds_up_others = False
        if moved and (is_used or busy):
            slots = (work.slots or seen.api.slots(1)) if work else ()
            users, counters = log.after(probed), work.counters if work else {}
            prompt_tokens = counters.get("prompt_tokens_total", 0)
            sight = anomalies.Sight(now, slots, users.answers, prompt_tokens, len(users.failed))
            self._on_one_line = any(
                anomalies.growth(traffic.last, slot) and not slot.has_line_break for slot in slots
            )
            has_queue = work is not None and work.requests > len(slots)
            self._holds_up_others = has_queue and any(
                anomalies.growth(traffic.last, slot) for slot in slots
            )
            floor, runaway = seen.evidence.floor, self.node.runaway_tokens
            traffic = anomalies.observe(traffic, sight, floor, runaway)
            since = max(notes.touched, unverified.probe) or now - self.node.interval
            theirs = tuple(slot for slot in slots if slot.task > probed)
            unverified = schedule.after_work(unverified, users, theirs, traffic.caps, since, now)
        self.notes = replace(
            notes,
            moved=now if moved else notes.moved,
            touched=now,
            decodes=decodes,
            last_step=log.last_step,
            busy=busy,
            traffic=traffic,
            unverified=unverified,
        )

    def _is_due(self) -> bool:
        notes, now, wish = self.notes, clock.monotonic(), self.node.probe_after_traffic
        if notes.traffic.suspicion and not (notes.busy and now < notes.traffic.no_queueing_until):
            return True
        if not self.seen.asked and not notes.unverified.seconds:
            return True  # a new start, which holds nobody's prompt yet
        if not self._sleep and now - notes.moved >= self.node.probe_interval:
            return True
        spares_prompts = bool(notes.eviction) if wish is None else not wish
        return schedule.is_due(
            notes.unverified,
            now,
            # Behind a long answer, the clients that wait will take its slot's prompt anyway.
            spares_prompts=spares_prompts and not self._holds_up_others,
            busy=notes.busy,
            on_one_line=self._on_one_line,
        )

    def _probe(self, warn: Callable[[str], None]) -> None:
        """Join the queue, and go on watching the traffic for as long as the probe waits there."""

        def stays_in_queue() -> bool:
            if clock.monotonic() - self.notes.touched >= self.node.interval:
                self._take_notes(seen.read_log())
                store.save(NOTES, self.notes)
                if found := self.notes.traffic.suspicion:
                    warn(found.words)
            return not lock.holder("server") and not pause.current()

        seen = self.seen
        seen.note(activity=None)
        seen.stays_in_queue = stays_in_queue
        seen.probe()
        traffic, rest = self.notes.traffic, clock.monotonic() + self.node.probe_interval
        if traffic.suspicion and seen.verdict.name != "busy":
            traffic = anomalies.dismiss(traffic, until=rest)
        elif traffic.suspicion and any(map(is_right, seen.evidence.answers)):
            traffic = replace(traffic, no_queueing_until=rest)  # the speed can wait for idleness
        self.notes = replace(self.notes, traffic=traffic, moved=clock.monotonic())
