"""The gate: a release passes if it is the one running, and gives right answers on the GPU at speed."""

import math
import statistics
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import Exit, Failure, Problem
from ..stack import server
from ..stack.release_files import mismatch
from ..state import access
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system.files import read_text
from ..system.reply import Reply
from ..verdict import Verdict
from .api import QUICK_TIMEOUT, Api
from .health import Health
from .questions import PREAMBLE, SHORT_ANSWER, long_preamble
from .server_probe import ServerProbe

BASELINE_TOKENS = 128
DEFAULT_UBATCH = 512  # llama-server's
CHAT_TOKENS = 160  # of the context, kept for the chat template, the question and its answer
MAX_ATTEMPTS = 2  # times to join the queue, when other clients keep the speed from being measured


def wait_for_load(node: NodeSettings, release: Release | None) -> bool:
    """Wait for as long as the load makes progress. Return whether the server is ready."""
    probe = ServerProbe(node, {})
    files = (
        [Path(node.models_dir, it) for it in release.model.files]
        if release and release.model
        else []
    )
    probe.model_bytes = sum(file.stat().st_size for file in files if file.is_file())
    probe.find(timeout=math.inf)
    return probe.is_undecided


def verify(
    node: NodeSettings,
    baselines: Mapping[str, float],
    stays_in_queue: Callable[[], bool] = lambda: True,
) -> Health:
    """Wait for the model to load, and check its answer and its speed."""
    return _verify(node, baselines, _check_speed, stays_in_queue)


def verify_release(
    node: NodeSettings,
    baselines: Mapping[str, float],
    release: Release,
    *,
    measure_baseline: bool = False,
) -> Health:
    """Like `verify`, but also try a long prompt, and check that the server is this release."""
    check = partial(_check_release, node, release, measure_baseline)
    return _verify(node, baselines, check, lambda: True)


def _verify(
    node: NodeSettings,
    baselines: Mapping[str, float],
    check: Callable[[ServerProbe], Health],
    stays_in_queue: Callable[[], bool],
) -> Health:
    for _ in range(MAX_ATTEMPTS):
        probe = ServerProbe(node, baselines)
        probe.stays_in_queue = stays_in_queue
        probe.check_passive(timeout=math.inf)
        if probe.verdict.name == "asleep":
            probe.record(service="ready")  # a start must be proven, even if that wakes the model
            probe.check_answer()
            probe.check_passive(timeout=math.inf)
        try:
            health = check(probe)
        finally:
            probe.leave_queue()
        if health.verdict.name != "busy" or not stays_in_queue():
            break
    probe.save_verdict()
    return health


def require_ok(name: str, health: Health) -> Health:
    if health.verdict.name != "ok":
        raise Failure(Exit.UNHEALTHY, rejection(name, health))
    return health


def rejection(name: str, health: Health) -> Problem:
    container = server.inspect()
    lines = container.last_lines() if container else ()
    hint = "Fix the profile or the image, and try again."
    hint = f"Those are the server's last log lines. {hint}" if lines else hint
    if health.lasting_cause:
        hint = health.fix
    elif health.verdict.name == "busy":
        hint = "Other clients kept its speed from being measured. Try again when it is quieter."
    elif health.verdict.name == "slow":
        hint = "If that speed is expected, pass --accept-slower, and lower any MIN_TPS."
    cause = f"failed the gate as {health.verdict}"
    return Problem(name, cause, hint, lines)


def _check_speed(probe: ServerProbe) -> Health:
    probe.check_answer_and_speed()
    return probe.health()


def _check_release(
    node: NodeSettings, release: Release, baseline: bool, probe: ServerProbe
) -> Health:
    props = probe.check_ready() if probe.is_undecided else Reply()
    preambles = ("", *_long_preamble(probe))
    checks_floor = bool(probe.evidence.floor) or not baseline
    essays = [SHORT_ANSWER] if checks_floor else []  # a short answer finds a slow server sooner
    probe.plan(preambles, (*essays, *([BASELINE_TOKENS] * 3 if baseline else [])))
    for preamble in preambles:
        probe.check_answer(preamble)
    if checks_floor:
        probe.measure()
    speed = _baseline(probe) if baseline else probe.health().speed
    health = probe.health()
    if health.verdict.name != "ok":
        return health
    if reason := _mismatch(node, probe, release, props.text_at("model_path")):
        return replace(
            health, verdict=Verdict("unknown", f"the running server is not this release: {reason}")
        )
    return replace(health, speed=speed)


def _long_preamble(probe: ServerProbe) -> list[str]:
    """Return a preamble that is longer than one physical batch, or nothing if the context is too small.

    Some builds and drivers give garbage only for such a prompt.
    """
    container, room = probe.container, probe.context - CHAT_TOKENS
    if not container or not probe.is_undecided or room < CHAT_TOKENS:
        return []
    ubatch = container.number("-ub", "--ubatch-size") or DEFAULT_UBATCH
    tokens = probe.api.request("/tokenize", QUICK_TIMEOUT, {"content": PREAMBLE}).get("tokens")
    each = len(tokens) if isinstance(tokens, list) and tokens else len(PREAMBLE) / 4
    sentence = each / 6  # the most that rounding to whole sentences adds or lacks
    return [long_preamble(min(1.1 * ubatch + sentence, room - sentence) / each)]


def _baseline(probe: ServerProbe) -> float:
    """Measure the median speed of three long answers.

    If the first two agree, the third is not needed.
    """
    speeds: list[float] = []
    while len(speeds) < 2 or (len(speeds) < 3 and min(speeds) < 0.8 * max(speeds)):
        if not (answer := probe.measure(BASELINE_TOKENS)):
            break
        speeds.append(answer.speed)
    return statistics.median(speeds or [0])


def _mismatch(node: NodeSettings, probe: ServerProbe, release: Release, loaded: str) -> str | None:
    before, now = probe.container, server.inspect()
    if not before or not now or not now.running or now.started_at != before.started_at:
        return "it did not stay up"
    key = access.key_in(read_text(node.secrets_file))
    if key and Api(probe.api.url).request("/props", QUICK_TIMEOUT).status == 200:
        return "it answers a request that has no API key"
    if release.model and loaded and Path(loaded).name != Path(release.model.files[0]).name:
        return f"it loaded {loaded}"
    return mismatch(now, release, key)
