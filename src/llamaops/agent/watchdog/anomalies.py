"""Finding signs of a fault in real traffic. They lead to a probe, and never to a restart. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from ..probe.api import Slot
from ..probe.log import Finished

MAX_CAPS = 16
SAMPLES = 2  # how many slow samples in a row are an anomaly
MIN_TIMED_TOKENS = 8
MAX_LINE_TOKENS = 1500  # tokens with no line break, as in an endless `????`


@dataclass(frozen=True)
class Anomaly:
    kind: Literal["runaway", "limits", "speed", "errors", "text"]
    words: str
    task: int = 0  # the answer that runs away

    @property
    def key(self) -> str:
        return f"{self.kind} {self.task}"


@dataclass(frozen=True)
class TrafficSample:
    at: float
    slots: tuple[Slot, ...]
    answers: tuple[Finished, ...]  # to users, since the last probe
    prompt_tokens: float  # the server's count
    failures: int = 0  # of users' requests, since the last probe
    sound_streams: int = 0  # running answers whose text was seen
    broken_streams: int = 0


@dataclass(frozen=True)
class Traffic:
    last: TrafficSample | None = None
    caps: tuple[int, ...] = ()  # token limits that clients have asked for
    speeds: tuple[float, ...] = ()  # of running answers, together, between passes
    suspicion: Anomaly | None = None  # it stays until a probe has checked the server
    no_queueing_until: float = 0  # after a right answer, the speed check waits for an idle server
    dismissed: dict[str, float] = field(
        default_factory=dict
    )  # anomalies that a probe has cleared, and until when


def observe(traffic: Traffic, sample: TrafficSample, floor: float, runaway: int) -> Traffic:
    caps = [slot.cap for slot in sample.slots if slot.cap and slot.cap not in traffic.caps]
    speed = _running_speed(traffic.last, sample) if traffic.last else None
    seen = replace(
        traffic,
        last=replace(sample, answers=()),
        caps=(*traffic.caps, *caps)[-MAX_CAPS:],
        speeds=() if speed is None else (*traffic.speeds, speed)[-SAMPLES:],
        dismissed={key: until for key, until in traffic.dismissed.items() if until > sample.at},
    )
    raised = (
        *_broken_text(traffic.last, sample),
        *_runaways(traffic.last, sample, runaway),
        *[Anomaly("errors", "requests fail with a compute error")] * bool(sample.failures),
        *_slow_answers(seen, sample, floor),
    )
    fresh = next((found for found in raised if found.key not in seen.dismissed), None)
    return replace(seen, suspicion=traffic.suspicion or fresh)


def dismiss(traffic: Traffic, until: float) -> Traffic:
    """Clear the anomaly after a probe. The same one causes no other probe until `until`."""
    settled = {traffic.suspicion.key: until} if traffic.suspicion else {}
    return replace(
        traffic,
        suspicion=None,
        speeds=(),
        no_queueing_until=0,
        dismissed=traffic.dismissed | settled,
    )


def growth(last: TrafficSample | None, slot: Slot) -> int:
    """Return how many tokens a slot's answer has grown.

    Its count alone can be that of an earlier answer.
    """
    earlier = [old for old in last.slots if old.busy and old.task == slot.task] if last else []
    return max(slot.decoded - earlier[0].decoded, 0) if earlier and slot.busy else 0


def _running_speed(last: TrafficSample, sample: TrafficSample) -> float | None:
    """Return the speed between two samples, if the same answers ran throughout and no prompt was read."""
    growths = [growth(last, slot) for slot in sample.slots if slot.busy]
    same = len(growths) == sum(slot.busy for slot in last.slots)
    if not growths or not all(growths) or not same or last.prompt_tokens != sample.prompt_tokens:
        return None
    return sum(growths) / (sample.at - last.at)


def _broken_text(last: TrafficSample | None, sample: TrafficSample) -> Iterator[Anomaly]:
    growing = [slot.task for slot in sample.slots if growth(last, slot)]
    if sample.broken_streams and growing:
        yield Anomaly("text", "a streamed answer repeats itself, or is a jumble", max(growing))


def _runaways(last: TrafficSample | None, sample: TrafficSample, runaway: int) -> Iterator[Anomaly]:
    if sample.sound_streams >= sum(bool(growth(last, slot)) for slot in sample.slots):
        return
    for slot in sample.slots:
        endless_line = slot.decoded >= MAX_LINE_TOKENS and not slot.has_line_break
        if growth(last, slot) and (slot.decoded >= runaway or endless_line):
            words = f"an answer has run to {slot.decoded} tokens" + (
                " on one line" if endless_line else ""
            )
            yield Anomaly("runaway", words, slot.task)


def _slow_answers(traffic: Traffic, sample: TrafficSample, floor: float) -> Iterator[Anomaly]:
    # A finished answer may have shared the card with one in every other slot.
    slots = max(len(sample.slots), 1)
    finished = [a.speed * slots for a in sample.answers if a.tokens >= MIN_TIMED_TOKENS][-SAMPLES:]
    for speeds in (traffic.speeds, finished):
        if len(speeds) == SAMPLES and max(speeds) < floor:
            words = f"answers run at {speeds[-1]:.1f} tok/s, under the floor of {floor:.1f}"
            yield Anomaly("speed", words)
