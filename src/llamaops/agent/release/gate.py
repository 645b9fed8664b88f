"""The gate: a release passes when it is the one served, and answers rightly, on the GPU, at speed."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .. import server
from ..errors import Exit, Failure, Problem
from ..probe.examination import Examination
from ..probe.health import Health
from ..probe.questions import PREAMBLE
from ..probe.verdict import Verdict
from ..settings import Node
from .record import Release
from .stack import not_served

BASELINE_TOKENS = 128
PREAMBLE_CONTEXT = 512  # the smallest slot that the long prompt fits
TURNS = 5  # times to get back in the queue when clients keep the server busy


def await_load(node: Node) -> bool:
    examination = Examination(node, {})
    examination.find(patience=math.inf)
    return examination.is_open


def verify(
    node: Node,
    baselines: Mapping[str, float],
    release: Release | None = None,
    *,
    baseline: bool = False,
) -> Health:
    """Wait for the load, and insist on an answer. With `baseline`, the speed given is one."""
    for turn in range(TURNS):
        examination = Examination(node, baselines)
        examination.look(patience=math.inf)
        if examination.verdict.name == "asleep":
            examination.note(service="ready")  # a start must be proven, even if that wakes it
            examination.quiz()
            examination.look(patience=math.inf)
        if turn and examination.is_open:
            examination.watch(patience=node.stall_seconds)
            examination.note(activity=None)
        examination.quiz()
        health = _prove(node, examination, release, baseline) if release else _time(examination)
        if health.verdict.name != "busy":
            break
    examination.remember()
    return health


def passed(name: str, health: Health) -> Health:
    if health.verdict.name != "ok":
        raise Failure(Exit.UNHEALTHY, rejection(name, health))
    return health


def rejection(name: str, health: Health) -> Problem:
    container = server.inspect()
    hint = "Those are the server's last lines. Mend the profile or the image, and try again."
    if health.verdict.name == "slow":
        hint = "If that speed is expected, pass --accept-slower, and lower any MIN_TPS."
    cause = f"failed the gate as {health.verdict.name}: {health.verdict.reason}"
    return Problem(name, cause, hint, container.last_lines() if container else ())


def _time(examination: Examination) -> Health:
    examination.measure()
    return examination.health()


def _prove(node: Node, examination: Examination, release: Release, baseline: bool) -> Health:
    props = examination.knock() if examination.is_open else None
    if props and (props.get("default_generation_settings", "n_ctx") or 0) >= PREAMBLE_CONTEXT:
        examination.quiz(PREAMBLE)
    if examination.evidence.floor or not baseline:
        examination.measure()  # a short answer finds a slow server sooner
    speed = _baseline(examination) if baseline else examination.health().speed
    health = examination.health()
    if health.verdict.name != "ok":
        return health
    if reason := _impostor(node, examination, release, str(props and props.get("model_path"))):
        return replace(
            health, verdict=Verdict("unknown", f"the server is not the release: {reason}")
        )
    return replace(health, speed=speed)


def _baseline(examination: Examination) -> float:
    """The median of three long answers. When two agree, a third could only land it between them."""
    speeds: list[float] = []
    while len(speeds) < 2 or (len(speeds) < 3 and min(speeds) < 0.8 * max(speeds)):
        if not (answer := examination.measure(BASELINE_TOKENS)):
            break
        speeds.append(answer.speed)
    return statistics.median(speeds or [0])


def _impostor(node: Node, examination: Examination, release: Release, loaded: str) -> str | None:
    before, now = examination.container, server.inspect()
    if not before or not now or not now.running or now.started_at != before.started_at:
        return "it did not stay up"
    if release.model and Path(loaded).name != Path(release.model.files[0]).name:
        return f"it loaded {loaded}"
    return not_served(node, now, release)
