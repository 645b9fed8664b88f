"""The gate: a release passes when it is the one served, and answers rightly, on the GPU, at speed."""

import math
import statistics
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from ..errors import Exit, Failure, Problem
from ..stack import server
from ..stack.release_files import not_served
from ..state import access
from ..state.releases import Release
from ..state.settings import Node
from ..system.files import read_text
from ..system.reply import Reply
from ..verdict import Verdict
from .api import QUICK, Api
from .health import Health
from .questions import PREAMBLE, SHORT_ANSWER, long_preamble
from .server_probe import Examination

BASELINE_TOKENS = 128
DEFAULT_UBATCH = 512  # llama-server's
CHAT_TOKENS = 160  # of the context, kept for the chat template, the question and its answer
TURNS = 2  # times to join the queue, when other clients keep the speed from being measured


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
    stays_in_queue: Callable[[], bool] = lambda: True,
) -> Health:
    """Wait for the load, and insist on an answer. With `baseline`, the speed given is one."""
    for _ in range(TURNS):
        examination = Examination(node, baselines)
        examination.stays_in_queue = stays_in_queue
        examination.look(patience=math.inf)
        if examination.verdict.name == "asleep":
            examination.note(service="ready")  # a start must be proven, even if that wakes it
            examination.quiz()
            examination.look(patience=math.inf)
        try:
            health = _prove(node, examination, release, baseline) if release else _time(examination)
        finally:
            examination.leave_queue()
        if health.verdict.name != "busy" or not stays_in_queue():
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
    if health.lasting_cause:
        hint = health.fix
    elif health.verdict.name == "busy":
        hint = "Other clients kept its speed from being measured. Try again when it is quieter."
    elif health.verdict.name == "slow":
        hint = "If that speed is expected, pass --accept-slower, and lower any MIN_TPS."
    cause = f"failed the gate as {health.verdict.name}: {health.verdict.reason}"
    return Problem(name, cause, hint, container.last_lines() if container else ())


def _time(examination: Examination) -> Health:
    examination.probe()
    return examination.health()


def _prove(node: Node, examination: Examination, release: Release, baseline: bool) -> Health:
    props = examination.knock() if examination.is_open else Reply()
    preambles = ("", *_long_preamble(examination))
    checks_floor = bool(examination.evidence.floor) or not baseline
    essays = [SHORT_ANSWER] if checks_floor else []  # a short answer finds a slow server sooner
    examination.plan(preambles, (*essays, *([BASELINE_TOKENS] * 3 if baseline else [])))
    for preamble in preambles:
        examination.quiz(preamble)
    if checks_floor:
        examination.measure()
    speed = _baseline(examination) if baseline else examination.health().speed
    health = examination.health()
    if health.verdict.name != "ok":
        return health
    if reason := _impostor(node, examination, release, props.text_at("model_path")):
        return replace(
            health, verdict=Verdict("unknown", f"the server is not the release: {reason}")
        )
    return replace(health, speed=speed)


def _long_preamble(examination: Examination) -> list[str]:
    """Some builds and drivers spoil only a prompt of several physical batches. None if none fits."""
    container, room = examination.container, examination.context - CHAT_TOKENS
    if not container or not examination.is_open or room < CHAT_TOKENS:
        return []
    ubatch = container.number("-ub", "--ubatch-size") or DEFAULT_UBATCH
    tokens = examination.api.request("/tokenize", QUICK, {"content": PREAMBLE}).get("tokens")
    each = len(tokens) if isinstance(tokens, list) and tokens else len(PREAMBLE) / 4
    sentence = each / 6  # the most that rounding to whole sentences adds or lacks
    return [long_preamble(min(1.1 * ubatch + sentence, room - sentence) / each)]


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
    key = access.key_in(read_text(node.secrets_file))
    if key and Api(examination.api.url).request("/props", QUICK).status == 200:
        return "it answers a request that has no API key"
    if release.model and loaded and Path(loaded).name != Path(release.model.files[0]).name:
        return f"it loaded {loaded}"
    return not_served(now, release, key)
