"""The gate: a release passes if it is the one running, and gives right answers on the GPU at speed."""

import math
import statistics
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import Exit, Failure, Problem
from ..profile import members
from ..stack import server
from ..stack.release_files import mismatch
from ..state import access, settings
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system.files import read_text
from ..system.reply import Reply
from ..verdict import Verdict
from . import model_probe, router
from .api import QUICK_TIMEOUT
from .health import Health
from .model_probe import ModelProbe
from .questions import PREAMBLE, SHORT_ANSWER, long_preamble
from .server_probe import ServerProbe

BASELINE_TOKENS = 128
DEFAULT_UBATCH = 512  # llama-server's
CHAT_TOKENS = 160  # of the context, kept for the chat template, the question and its answer
MAX_ATTEMPTS = 2  # times to join the queue, when other clients keep the speed from being measured
MAX_LOADS = 3
MAX_START_LINES = 2000


Check = Callable[[ServerProbe], Health]


def wait_for_load(node: NodeSettings, release: Release | None) -> bool:
    """Wait for as long as the load makes progress. Return whether the server is ready."""
    server_probe, sizes = ServerProbe(node, {}), dict[str, int]()
    for member in release.members if release else ():
        files = (Path(node.models_dir, it) for it in (member.model.files if member.model else ()))
        sizes[member.profile] = sum(file.stat().st_size for file in files if file.is_file())
    server_probe.model_bytes = sum(sizes.values())
    server_probe.find(timeout=math.inf)
    models = model_probe.of_router(server_probe)
    for probe in models:
        probe.model_bytes = sizes.get(probe.model, 0)
        probe.find(timeout=math.inf)
    return server_probe.is_undecided and not any(_has_failed(probe) for probe in models)


def _has_failed(probe: ServerProbe) -> bool:
    return probe.verdict.is_fault and not probe.is_undecided


def verify(
    node: NodeSettings,
    baselines: Mapping[str, float],
    stays_in_queue: Callable[[], bool] = lambda: True,
    model: str = "",
) -> Health:
    """Wait for the model to load, and check its answer and its speed.

    Of a router's models, those that are loaded are checked. With none loaded, the first is loaded.
    `model` names the only one to load and check.
    """
    new_probe = partial(ServerProbe, node, baselines)
    probe, health = verify_one(new_probe, _check_speed, stays_in_queue)
    return health.with_models(verify_models(probe, stays_in_queue, model))


def verify_models(
    server_probe: ServerProbe, stays_in_queue: Callable[[], bool], model: str = ""
) -> list[Health]:
    models = model_probe.chosen(server_probe, model)
    listed = router.models(server_probe.api) if models else None
    if listed and (model or not any(it.is_resident or it.failed for it in listed)):
        _load(models[0])
    probes = (partial(ModelProbe, server_probe, it.model) for it in models)
    return [verify_one(new_probe, _check_speed, stays_in_queue)[1] for new_probe in probes]


def verify_release(
    node: NodeSettings,
    baselines: Mapping[str, float],
    release: Release,
    *,
    measure_baseline: bool = False,
) -> Health:
    """Like `verify`, but load every model, try a long prompt, and check that this release runs."""
    check = partial(_check_release, node, release, measure_baseline)
    probe, health = verify_one(partial(ServerProbe, node, baselines), check)
    if health.verdict.name != "ok" or probe.evidence.kind != "router":
        return health
    models: list[Health] = []
    for member in reversed(release.members):  # so that the first ones are left loaded
        check = partial(_check_release, node, member, measure_baseline)
        models.insert(0, _verify_member(probe, member.profile, check))
        if models[0].verdict.name != "ok":
            break
    return health.with_models(models)


def _verify_member(server_probe: ServerProbe, name: str, check: Check) -> Health:
    """Load and check a model. If a client's request for another evicts it, try again."""
    for _ in range(MAX_LOADS):
        _load(ModelProbe(server_probe, name))
        health = verify_one(partial(ModelProbe, server_probe, name), check)[1]
        after = ModelProbe(server_probe, name)
        after.locate()
        if health.verdict.name == "ok" or after.has_room:
            return health
    reason = "requests for the other models kept evicting it"
    return replace(health, verdict=Verdict("busy", reason))


def _load(probe: ModelProbe) -> None:
    """Load a model. If that evicts another, the running requests get time to finish."""
    probe.locate()
    if probe.verdict.name == "asleep" and not probe.has_room:
        for other in model_probe.of_router(probe.server):
            other.find(timeout=math.inf)
            if other.is_undecided:
                other.wait_for_progress(probe.node.drain_seconds)
    if not probe.entry or not probe.entry.failed or probe.verdict.name == "asleep":
        probe.load()


def verify_one(
    new_probe: Callable[[], ServerProbe],
    check: Check | None = None,
    stays_in_queue: Callable[[], bool] = lambda: True,
) -> tuple[ServerProbe, Health]:
    """Wait for one server or model to load, check it, and save its verdict."""
    for _ in range(MAX_ATTEMPTS):
        probe = new_probe()
        probe.stays_in_queue = stays_in_queue
        probe.check_passive(timeout=math.inf)
        if probe.evidence.service == "asleep":
            probe.record(service="ready")  # a start must be proven, even if that wakes the model
            probe.check_answer()
            probe.check_passive(timeout=math.inf)
        try:
            health = (check or _check_speed)(probe)
        finally:
            probe.leave_queue()
        if health.verdict.name != "busy" or not stays_in_queue():
            break
    probe.save_verdict()
    return probe, health


def require_ok(name: str, health: Health) -> Health:
    if health.verdict.name != "ok":
        raise Failure(Exit.UNHEALTHY, rejection(name, health))
    return health


def rejection(name: str, health: Health) -> Problem:
    container = server.inspect()
    lines = _last_lines(container) if container else ()
    if faulty := next((it.profile for it in health.models if it.verdict.is_fault), ""):
        lines = _last_lines_of(faulty) or lines
    hint = "Fix the profile or the image, and try again."
    hint = f"Those are the server's last log lines. {hint}" if lines else hint
    if health.lasting_cause:
        hint = health.fix
    elif health.verdict.name == "busy":
        hint = "Other clients kept its speed from being measured. Try again when it is quieter."
    elif health.verdict.name == "slow":
        hint = "If that speed is expected, pass --accept-slower, and lower any MIN_TPS."
    cause = f"failed the gate as {health.verdict}"
    return Problem(name, cause, hint, lines, lasting=health.verdict.is_curable and not health.rival)


def _last_lines(container: server.Container) -> tuple[str, ...]:
    """A server that has never listened has heard from no client, so any of its lines can be shown."""
    lines = container.last_lines(MAX_START_LINES)
    is_whole = len(lines) < MAX_START_LINES and not any("listening" in line for line in lines)
    return lines[-15:] if is_whole else container.safe_lines()


def _last_lines_of(model: str) -> tuple[str, ...]:
    server_probe = ServerProbe(settings.installed(), {})
    server_probe.locate()
    (probe := ModelProbe(server_probe, model)).locate()
    return probe.container.safe_lines() if probe.container else ()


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
    if not container or not probe.is_undecided or probe.kind != "chat" or room < CHAT_TOKENS:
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
    before, now = (
        probe.server.container if isinstance(probe, ModelProbe) else probe.container,
        server.inspect(),
    )
    if not before or not now or not now.running or now.started_at != before.started_at:
        return "it did not stay up"
    key = access.key_in(read_text(node.secrets_file))
    if key and replace(probe.api, key="").request("/props", QUICK_TIMEOUT).status == 200:
        return "it answers a request that has no API key"
    if (
        release.model
        and loaded
        and probe.evidence.kind != "router"
        and Path(loaded).name != Path(release.model.files[0]).name
    ):
        return f"it loaded {loaded}"
    if isinstance(probe, ModelProbe):
        return None  # its arguments come from the router's, which have been compared
    return mismatch(now, release, key) or _missing_names(probe, release)


def _missing_names(probe: ServerProbe, release: Release) -> str | None:
    """Check that a router offers each model, and the names by which old clients ask."""
    if not (wanted := members.names(release.values)):
        return None
    offered = {name for it in router.models(probe.api) or () for name in (it.name, *it.aliases)}
    missing = [it for it in (*wanted, *members.aliases(release.values)) if it not in offered]
    return f"it has no model {missing[0]}" if missing else None
