"""The checks of a model's speed."""

import statistics
from dataclasses import replace

from .. import clock
from ..clock import polling
from . import retrieval
from .answers import is_right
from .api import Workload
from .judge import USUAL_SHARE
from .probe import Check, Probe
from .questions import SHORT_ANSWER, Answer, essay

BASELINE_TOKENS = 128
RETRIEVAL_TIMINGS = 3  # such a request takes milliseconds, so the fastest of a few is taken
MAX_REPEATS = 2  # of a timing that another model has spoilt
BUSY_SIBLINGS = 0.4  # cores; a model at work uses one or more, even on a GPU


class Speed(Check):
    """A short essay is written at least as fast as the floor. A slower one is timed again."""

    def applies(self, probe: Probe) -> bool:
        return probe.is_undecided and probe.evidence.checks_speed

    def run(self, probe: Probe) -> None:
        _measure(probe, SHORT_ANSWER)


class Baseline(Speed):
    """Like `Speed`, and it records the median of three long essays as the model's usual speed."""

    def run(self, probe: Probe) -> None:
        if probe.evidence.floor:  # a short essay finds a slow server sooner
            super().run(probe)
        speeds: list[float] = []
        while len(speeds) < 3 and (speed := _measure(probe, BASELINE_TOKENS)):
            speeds.append(speed)
            if len(speeds) == 2 and min(speeds) >= 0.8 * max(speeds):
                break  # two that agree need no third
        probe.record(usual_speed=statistics.median(speeds) if speeds else None)


def _measure(probe: Probe, tokens: int) -> float | None:
    """Return a speed that reaches the floor. A right answer must have warmed the model up."""
    # A short job of another model, such as its own probe, must not hide a slow one at every pass.
    repeats = MAX_REPEATS if probe.queue.stays and probe.instance.loaded_models > 1 else 0
    timings = 0
    while timings < 2:
        timings += 1
        if not probe.is_undecided or not any(map(is_right, probe.evidence.answers)):
            break
        before = probe.queue.read_workload()
        answer = _time(probe, tokens)
        probe.record(answers=(*probe.evidence.answers, answer))
        if not answer.speed:
            continue
        is_low = answer.speed < max(probe.evidence.floor, USUAL_SHARE * probe.evidence.baseline)
        probe.record(was_shared=is_low and _had_other_clients(probe, before, answer))
        if answer.speed < probe.evidence.floor and probe.evidence.was_shared:
            sharers = (probe.evidence.slots or 1) * probe.instance.loaded_models
            share = probe.evidence.floor / sharers  # requests slow each other
            if answer.speed < share and repeats:
                repeats, timings = repeats - 1, timings - 1
                continue
            if answer.speed < share or not probe.queue.stays:
                probe.record(activity="advancing")
                break
            probe.record(floor=share)
        probe.record(speeds=(*probe.evidence.speeds, answer.speed))
        if answer.speed >= probe.evidence.floor:
            return answer.speed
    if probe.instance.container and probe.verdict.name == "slow" and not probe.evidence.rival:
        probe.record(rival=_find_rival(probe))
    return None


def _time(probe: Probe, tokens: int) -> Answer:
    if probe.kind == "chat":
        crawls = 0 < 2 * probe.evidence.answers[-1].speed < probe.evidence.floor
        return probe.ask(essay(), tokens // 2 if crawls and tokens == SHORT_ANSWER else tokens)
    answers = [probe.ask(retrieval.timed_question(probe.kind), tokens)]
    while len(answers) < RETRIEVAL_TIMINGS and answers[-1].speed and probe.is_undecided:
        answers.append(probe.ask(answers[0].question, tokens))
    return max(answers, key=lambda answer: answer.speed)


def _had_other_clients(probe: Probe, before: Workload | None, answer: Answer) -> bool:
    queue = probe.queue
    if _siblings_worked(probe, answer):
        return True
    if probe.kind != "chat":  # its time includes the queue, and only batches are counted
        first = queue.read_workload()
        clock.sleep(1)
        return bool(before and before.requests) or first != queue.read_workload()
    if probe.evidence.slots == 1:
        return False  # other requests wait their turn, and the server's timing leaves that out
    if queue.was_crowded:
        return True
    for _ in polling(1, 0.2):  # long enough to see a client that sends request after request
        after = queue.read_workload()
        if not before or not after:
            return False
        if before.requests or after.requests or after.has_served_others(before, answer.tokens):
            return True
    return False


def _siblings_worked(probe: Probe, answer: Answer) -> bool:
    """Return True if the server's other models used the card while an answer was written."""
    work = probe.queue.siblings_work
    now = clock.monotonic()
    began = now - answer.tokens / answer.speed
    since = max((moment for moment in work if moment <= began), default=min(work))
    spent = probe.instance.siblings().cpu_seconds() - work[since]
    return spent > 0.02 + BUSY_SIBLINGS * (now - since)  # the kernel counts in steps


def _find_rival(probe: Probe) -> str:
    before = probe.queue.read_workload()
    sample = probe.instance.contention()
    is_working = before != probe.queue.read_workload() or (before and before.requests)
    if is_working:  # the load on the card is the server's own
        sample = replace(sample, card_load=None)
    return sample.explanation()
