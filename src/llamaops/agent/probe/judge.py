"""The one function that names a server's state. Pure: it sees evidence, and nothing else."""

from dataclasses import dataclass
from typing import Literal

from ..gpu.base import IDLE_CARD_MIB, Card, Presence
from ..system.reply import excerpt
from ..verdict import Verdict
from .answers import corruption, is_right, is_wrong
from .questions import Answer

USUAL_SHARE = 0.8  # of the baseline; a speed above this is the usual one


@dataclass(frozen=True)
class Evidence:
    """What a probe has seen so far. None or empty means that it was not checked, or could not be."""

    process: Literal["running", "exited", "stopped"] | None = None
    service: (
        Literal["closed", "loading", "silent", "unauthorized", "unloaded", "asleep", "ready"] | None
    ) = None
    activity: Literal["idle", "advancing", "stalled"] | None = None
    detail: str = ""  # explains the latest of `process`, `service` and `activity`
    card: Card | None = None
    presence: Presence | None = None
    answers: tuple[Answer, ...] = ()
    speeds: tuple[float, ...] = ()  # of warm answers
    floor: float = 0
    baseline: float = 0
    was_shared: bool = False  # other requests ran beside the last one that was timed
    rival: str = ""  # another user of the card or the CPU, in words
    obstacle: str = ""  # what keeps the evidence from being gathered, in words
    checks_gpu: bool = True  # False with --url, or if the operator has turned the check off
    checks_speed: bool = True  # only a deployed server has a baseline
    finding: Verdict | None = None  # from a check that has judged a reply itself
    checked: tuple[type, ...] = ()  # the classes of the checks so far
    usual_speed: float | None = None  # measured for a baseline

    # What the server says of itself.
    kind: str = "chat"  # the model's KIND, or `router`, whose models are judged one by one
    slots: int = 0
    context: int = 0  # of one slot
    most_models: int = 0  # that a router loads at once; 0 is no limit
    model_path: str = ""
    gpu_share: float | None = None  # of the model's memory


def judge(evidence: Evidence) -> Verdict:
    """Name the state after the lowest layer that is broken. Missing evidence is never healthy."""
    return (
        _below_the_api(evidence)
        or evidence.finding
        or _at_the_api(evidence)
        or _off_the_card(evidence)
        or _by_answers(evidence)
        or _by_speed(evidence)
    )


def _below_the_api(evidence: Evidence) -> Verdict | None:
    if evidence.process == "stopped":
        return Verdict("stopped", evidence.detail)
    if evidence.card and evidence.card.fault:
        return Verdict("gpu-lost", evidence.card.fault)
    if evidence.obstacle:
        return Verdict("unknown", evidence.obstacle)
    if evidence.process == "exited":
        return Verdict("down", evidence.detail)
    return None


def _at_the_api(evidence: Evidence) -> Verdict | None:
    service, activity = evidence.service, evidence.activity
    if service == "unauthorized":
        return Verdict("unauthorized", "the server refuses the API key")
    if service == "unloaded":
        return Verdict("asleep", "the model is not loaded; its next request loads it")
    if service == "asleep":
        return Verdict("asleep", "the model is asleep, and was not woken")
    if service == "closed" and activity != "advancing":
        return Verdict("down", evidence.detail)
    if activity == "stalled":
        return Verdict("wedged", evidence.detail)
    if service in ("closed", "loading", "silent"):
        return Verdict("loading", "the model is loading")
    return None


def _off_the_card(evidence: Evidence) -> Verdict | None:
    card, presence = evidence.card, evidence.presence
    if not card or not presence:
        return None
    if presence.admission:
        return Verdict(
            "cpu-fallback", f"the card works, but the server says {excerpt(presence.admission)}"
        )
    if presence.absence:
        return Verdict("cpu-fallback", f"the card works, but the server {presence.absence}")
    if presence.vram:
        return None
    if (used := card.most_used) is not None and used < IDLE_CARD_MIB:
        return Verdict("cpu-fallback", f"the card works, but has only {used} MiB in use")
    if not presence.holds_nodes:  # the VRAM in use is another guest's
        return Verdict("cpu-fallback", "the card works, but the server does not have it open")
    return None


def _by_answers(evidence: Evidence) -> Verdict | None:
    answers = evidence.answers
    for answer in answers:
        if reason := corruption(answer):
            return Verdict("garbage", reason)
    checked = [answer for answer in answers if answer.question.expected]
    if len(checked) >= 2 and all(map(is_wrong, checked[-2:])):
        said = (
            excerpt(checked[-1].content or checked[-1].reasoning)
            if checked[-1].finish
            else checked[-1].reply
        )
        return Verdict(
            "garbage",
            f"two wrong answers; expected {checked[-1].question.expected}, and got {said}",
        )
    if evidence.activity == "advancing":
        return Verdict("busy", "a request is advancing")
    if not checked:
        return Verdict("unknown", "the model was not asked")
    if not is_right(checked[-1]):
        why = (
            "the model ran out of tokens before it answered"
            if checked[-1].finish
            else checked[-1].content or checked[-1].reply
        )
        queue = (
            "; it may be working on a long request"
            if checked[-1].reply.trouble == "timeout"
            else ""
        )
        return Verdict("unknown", f"no answer to judge: {why}{queue}")
    return None


def _by_speed(evidence: Evidence) -> Verdict:
    speeds, floor = evidence.speeds, evidence.floor
    if evidence.checks_gpu and not (evidence.card and evidence.presence):
        return Verdict("unknown", "a right answer, but the card's driver does not respond")
    if evidence.gpu_share and evidence.gpu_share < 1:
        return Verdict(
            "ok", f"a right answer, with {evidence.gpu_share:.0%} of the model on the GPU"
        )
    if not evidence.checks_speed:
        return Verdict("ok", "a right answer" + (", on the GPU" if evidence.checks_gpu else ""))
    if len(speeds) >= 2 and max(speeds[-2:]) < floor:
        measured = " and ".join(f"{speed:.1f}" for speed in speeds[-2:])
        rival = evidence.rival and f", while {evidence.rival}"
        return Verdict("slow", f"{measured} tok/s, under the floor of {floor:.1f}{rival}")
    if not speeds or speeds[-1] < floor:
        return Verdict("unknown", "a right answer, but its speed could not be measured")
    where = "on the GPU, " if evidence.checks_gpu else ""
    speed = evidence.usual_speed or speeds[-1]
    if speed >= USUAL_SHARE * evidence.baseline:
        return Verdict("ok", f"a right answer, {where}at its usual speed")
    beside = ", beside other requests" if evidence.was_shared else ""
    share = f"{speed / evidence.baseline:.0%} of its usual speed{beside}"
    return Verdict("ok", f"a right answer, {where}at {share}")
