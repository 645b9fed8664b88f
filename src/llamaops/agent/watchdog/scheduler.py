"""Following llama-server's traffic from pass to pass, and probing it when `schedule.py` says so."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .. import clock
from ..probe.answers import is_right
from ..probe.api import Slot
from ..probe.checks import AnswerAndSpeed, Idle
from ..probe.log import Log
from ..probe.probe import Probe
from ..servers import request_log
from ..servers.base import last_probe
from ..state import lock, models, speeds, store
from ..state.settings import NodeSettings
from . import anomalies, eviction, pause, schedule, streams
from .anomalies import Traffic
from .endless import EndlessAnswers
from .schedule import Unverified

FILE = "lookout.json"
LONG_ANSWER = 100  # tokens, after which a running answer is listened to
TIMING = 2  # seconds in which a running answer's speed is measured


@dataclass(frozen=True)
class ScheduleState:
    """What is carried from pass to pass, within one start of the server. Times are monotonic."""

    start: str
    eviction: str  # why a probe may cost a user's cached prompt; empty if it cannot
    moved: float  # when the server was last seen to have worked
    touched: float = 0  # when the watchdog last read its counters
    decodes: float | None = None
    last_step: str = ""
    busy: bool = False
    traffic: Traffic = field(default_factory=Traffic)
    unverified: Unverified = field(default_factory=Unverified)
    suspected: float = 0  # when the traffic last showed a sign of a fault
    errors: int = 0  # replies with status 500 since the last answer

    def saw_normal_traffic(self, start: str, seconds: float) -> bool:
        """Return whether the watchdog saw this start's traffic in the last `seconds`, with no fault in it."""
        is_recent = self.start == start and clock.monotonic() - self.touched <= seconds
        has_doubts = self.unverified.doubts >= schedule.MAX_DOUBTS or self.traffic.suspicion
        return is_recent and not has_doubts


def load(model: str = "") -> ScheduleState | None:
    return store.load(store.RUNTIME / models.file(model, FILE), ScheduleState)


class ProbeScheduler:
    def __init__(self, node: NodeSettings, probe: Probe) -> None:
        model = probe.instance
        assert model.container, "only a running server has traffic"
        self.node = node
        self.probe = probe
        self.model = model
        self.container = model.container
        self.asked = last_probe(model)
        state = load(model.name)
        if not state or state.start != model.container.started_at:
            risk = eviction.risk(model.container, model.api) if probe.kind == "chat" else ""
            state = ScheduleState(model.container.started_at, risk, clock.monotonic())
        self.state = state
        self._sleep = model.container.number("--sleep-idle-seconds")
        self._on_one_line = self._holds_up_others = False
        self._streams = streams.Streams()  # at the last look
        self._growing: list[Slot] = []

    def run(self, *, urgent: bool, warn: Callable[[str], None]) -> None:
        """Read the traffic, and ask the model if that is due."""
        log = self.model.read_log()
        if not urgent and self._is_falling_asleep(log):
            return
        if self.probe.examine([Idle()]).verdict.name == "wedged":
            return
        self._update_state(log)
        self._record_usage(log)
        if urgent or self._is_due():
            self._ask(warn)
        self._save()

    def _save(self) -> None:
        store.save(store.RUNTIME / models.file(self.model.name, FILE), self.state)

    def _is_falling_asleep(self, log: Log) -> bool:
        """Return whether to leave the server alone so that it can sleep.

        Reading counters resets its idle time. A hung server never sleeps, so this has a limit.
        """
        state, sleep = self.state, self._sleep
        if not sleep or state.busy or not state.touched or log.last_step != state.last_step:
            return False
        return clock.monotonic() - state.touched < sleep + 2 * self.node.interval + self.probe.stall

    def _update_state(self, log: Log) -> None:
        probe, state, asked = self.probe, self.state, self.asked
        now = clock.monotonic()
        work = probe.queue.workload
        decodes = work.decodes if work else None
        busy = bool(work and work.requests) or not probe.is_undecided
        moved = busy or decodes != state.decodes or log.last_step not in ("", state.last_step)
        probed = -1 if not asked or asked.task is None else asked.task
        is_used = (log.last_task or 0) > max(probed, 0) or (decodes or 0) != (
            (asked and asked.decodes) or 0
        )
        traffic, unverified = state.traffic, state.unverified
        if asked and asked.at.seconds != unverified.probe:
            unverified = Unverified(probe=asked.at.seconds)
        self._on_one_line = self._holds_up_others = False
        self._streams = streams.Streams()
        self._growing = []
        if moved and (is_used or busy):
            slots = (work.slots or self.model.api.slots(1)) if work else ()
            users, counters = log.after(probed), work.counters if work else {}
            prompt_tokens = counters.get("prompt_tokens_total", 0)
            self._growing = [slot for slot in slots if anomalies.growth(traffic.last, slot)]
            if any(slot.decoded >= LONG_ANSWER for slot in self._growing):
                self._streams = streams.listen(self.container)
            sample = anomalies.TrafficSample(
                now,
                slots,
                users.answers,
                prompt_tokens,
                len(users.failed),
                sound_streams=len(self._streams.sound),
                broken_streams=len(self._streams.broken),
            )
            self._on_one_line = any(not slot.has_line_break for slot in self._growing)
            has_queue = work is not None and work.requests > len(slots)
            self._holds_up_others = has_queue and bool(self._growing)
            floor, runaway = probe.evidence.floor, self.node.runaway_tokens
            traffic = anomalies.observe(traffic, sample, floor, runaway)
            self._record_speed(users, unverified.counted)
            since = max(state.touched, unverified.probe) or now - self.node.interval
            theirs = tuple(slot for slot in slots if slot.task > probed)
            unverified = schedule.after_work(unverified, users, theirs, traffic.caps, since, now)
        self.state = replace(
            self.state,
            moved=now if moved else state.moved,
            touched=now,
            decodes=decodes,
            last_step=log.last_step,
            busy=busy,
            traffic=traffic,
            unverified=unverified,
            suspected=now if traffic.suspicion else state.suspected,
            errors=log.errors_in_a_row,
        )

    def _record_speed(self, users: Log, counted: tuple[int, ...]) -> None:
        new = (it for it in users.answers if it.task not in counted)
        if timed := sorted(it.speed for it in new if it.tokens >= anomalies.MIN_TIMED_TOKENS):
            speeds.add(self.model.profile, "traffic", timed[len(timed) // 2])

    def _record_usage(self, log: Log) -> None:
        last = self.state.traffic.last
        caps = {slot.task: slot.cap for slot in (last.slots if last else ())}
        ours = self.probe.evidence.answers
        request_log.count(self.model, log, ours, caps, may_time=not self._shares_the_card())

    def _shares_the_card(self) -> bool:
        others = (load(name) for name in self.model.all_names if name != self.model.name)
        recently = clock.monotonic() - 2 * self.node.interval
        return any(it and it.moved > recently for it in others)

    def _is_due(self) -> bool:
        state, now, setting = self.state, clock.monotonic(), self.node.probe_after_traffic
        if state.traffic.suspicion and not (state.busy and now < state.traffic.no_queueing_until):
            return True
        if not self.asked and not state.unverified.seconds:
            return True  # a new start, which holds nobody's prompt yet
        unprobed = self.asked.at.age() or 0 if self.asked else 0
        if (
            state.unverified.seconds
            and unprobed >= schedule.MAX_UNPROBED * self.node.probe_interval
        ):
            return True
        spares_prompts = bool(state.eviction) if setting is None else not setting
        return schedule.is_due(
            state.unverified,
            now,
            # Behind a long answer, the clients that wait will take its slot's prompt anyway.
            spares_prompts=spares_prompts
            and self.probe.kind == "chat"
            and not self._holds_up_others,
            busy=state.busy,
            on_one_line=self._on_one_line or self._has_long_first_line(),
            is_long_quiet=not self._sleep and now - state.moved >= self.node.probe_interval,
        )

    def _has_long_first_line(self) -> bool:
        """Return True if a new answer has run for a whole interval with no line break, as `????` does."""
        last, unverified = self.state.traffic.last, self.state.unverified
        if not unverified.doubts or all(
            it.has_line_break or not it.busy for it in unverified.slots
        ):
            return False
        clock.sleep(TIMING)
        return any(
            0 < anomalies.growth(last, slot) / TIMING * self.node.interval <= slot.decoded
            for slot in self.model.api.slots(1)
            if not slot.has_line_break
        )

    def _ask(self, warn: Callable[[str], None]) -> None:
        """Join the queue, and go on watching the traffic for as long as the probe waits there."""

        def stays_in_queue() -> bool:
            if clock.monotonic() - self.state.touched >= self.node.interval:
                self._update_state(self.model.read_log())
                self._save()
                endless.note(self._streams)
                traffic = self.state.traffic
                if traffic.suspicion and traffic.last:
                    warn(traffic.suspicion.words)
                    endless.free_a_slot(self._streams, traffic.last.slots, self._growing)
            return probe.evidence.finding is None and not (lock.holder("server") or pause.current())

        probe = self.probe
        endless = EndlessAnswers(self.node, probe)
        endless.note(self._streams)
        probe.record(activity=None)
        probe.examine([AnswerAndSpeed()], stays_in_queue)
        traffic, rest = self.state.traffic, clock.monotonic() + self.node.probe_interval
        if traffic.suspicion and probe.verdict.name != "busy":
            traffic = anomalies.dismiss(traffic, until=rest)
        elif traffic.suspicion and any(map(is_right, probe.evidence.answers)):
            traffic = replace(traffic, no_queueing_until=rest)  # check the speed when it is idle
        self._record_usage(self.model.read_log())
        self.state = replace(self.state, traffic=traffic, moved=clock.monotonic())
