"""The node's side of `status`. It asks the model nothing."""

from dataclasses import dataclass, replace

from .. import clock
from ..errors import Failure
from ..probe.advice import next_step
from ..probe.checks import STATUS
from ..probe.health import Health
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..profile import dotenv, reader
from ..servers.deployed import DeployedServer
from ..servers.verify import combine
from ..stack import endpoint, neighbours, release_files, served, server
from ..stack.endpoint import Endpoint
from ..stack.safe_text import profile_diff
from ..state import access, last_verdict, lock, releases, settings, usage
from ..state.change import DesiredStack
from ..state.releases import Release, Served
from ..state.settings import NodeSettings
from ..system.files import read_text
from ..upgrades import record
from ..verdict import Verdict
from ..watchdog import notices, scheduler
from ..watchdog.schedule import MAX_UNVERIFIED
from . import speed_history


@dataclass(frozen=True)
class Depth:
    """How much of a chat model's context is used, and how much is proven. All are tokens."""

    model: str
    context: int  # 0 if the model is not loaded
    clients: int  # their deepest request of late
    proven: int


@dataclass(frozen=True)
class Status:
    health: Health
    age: float | None  # seconds since the verdict, if it comes from an earlier probe
    release: int | None
    image: str
    memory: int | None
    uptime: float | None
    locked_by: str | None
    differences: dict[str, list[str]]  # the key says what differs from what
    endpoint: Endpoint | None
    neighbours: dict[str, str]  # the state of each other service
    served: Served | None = None
    trends: tuple[speed_history.Trend, ...] = ()
    upgrades: str = ""  # how the last unattended upgrade went
    depths: tuple[Depth, ...] = ()


def gather(desired: DesiredStack) -> Status:
    node, release = settings.installed(), releases.current()
    deployed = DeployedServer(node)
    models = deployed.instances(STATUS)
    probes = [Probe(model).examine(STATUS) for model in models]
    known = [_last_known(deployed, probe) for probe in probes]
    health = notices.add_to(combine(models, [health for health, _ in known]))
    age = max((age for _, age in known if age is not None), default=None)
    container = server.inspect() if deployed.docker_answers else None
    running = container if container and container.running else None
    serving = served.release(node) if deployed.docker_answers else release
    differences = _differences(node, desired, release, running) if release else {}
    if lost := release_files.lost_releases(node):
        differences[lost.text] = [lost.fix]
    return Status(
        replace(health, checks=serving.checks if serving else ()),
        age,
        release=release.number if release else None,
        image=str(release.image) if release else "",
        memory=running.processes().memory() if running else None,
        uptime=max(clock.now().timestamp() - running.start_time, 0) if running else None,
        locked_by=lock.holder("change") or lock.holder("server"),
        differences={what: lines for what, lines in differences.items() if lines},
        endpoint=endpoint.current() if running else None,
        neighbours=neighbours.states() if deployed.docker_answers else {},
        served=served.portable(node) if deployed.docker_answers else None,
        trends=tuple(
            speed_history.trends([it.profile for it in serving.members] if serving else [])
        ),
        upgrades=record.describe(),
        depths=_depths(probes, serving.proven if serving else {}) if running else (),
    )


def _depths(probes: list[Probe], proven: dict[str, int]) -> tuple[Depth, ...]:
    used = usage.depths()
    chat = {it.instance.profile: it.evidence.context for it in probes if it.kind == "chat"}
    return tuple(Depth(it, chat[it], used.get(it, 0), proven.get(it, 0)) for it in chat)


def _last_known(deployed: DeployedServer, probe: Probe) -> tuple[Health, float | None]:
    """Return what a passive probe has found, or else the last verdict and its age."""
    health = deployed.health(probe)
    last, container = last_verdict.load(probe.instance.name), probe.instance.container
    if not (last and container and last.start == container.started_at and probe.is_undecided):
        return health, None
    verdict = (
        _as_of_now(deployed.node, probe.instance, last) if last.verdict.healthy else last.verdict
    )
    return replace(health, verdict=verdict, speed=last.speed, fix=next_step(verdict)), last.at.age()


def _as_of_now(node: NodeSettings, model: Instance, last: last_verdict.LastVerdict) -> Verdict:
    """Return an earlier good verdict if it is recent or the server has been idle since.

    Otherwise update it.
    """
    age, asked = last.at.age() or 0, last.asked
    if last.verdict.name == "asleep":
        return Verdict("unknown", "it has woken up, and has not been probed since")
    if age <= MAX_UNVERIFIED + 2 * node.interval:
        return last.verdict
    notes = scheduler.load(model.name)
    if not asked or model.read_log().last_task == asked.task:
        if age <= node.probe_interval + MAX_UNVERIFIED + 2 * node.interval:
            return last.verdict
    elif notes and notes.saw_normal_traffic(last.start, 2 * node.interval + node.stall_seconds):
        return Verdict("busy", "it is in use, and shows no sign of a fault")
    return Verdict("unknown", "the last right answer is too old")


def _differences(
    node: NodeSettings, desired: DesiredStack, release: Release, running: server.Container | None
) -> dict[str, list[str]]:
    env, compose = read_text(node.env_file) or "", read_text(node.compose_file) or ""
    profile = dotenv.values(env).get("PROFILE", release.profile)
    in_folder = desired.profiles.get(profile, "")
    template = (
        desired.template or release.template
    )  # the operator's template is left out if it has a mistake
    on_disk = replace(release, profile=profile, env=env, cache_ram="")
    try:
        reader.read(env, str(node.env_file))
    except Failure as failure:
        return {".env has a mistake, so restart would refuse it": list(map(str, failure.problems))}
    mismatch = running and release_files.mismatch(running, on_disk, access.deployed_key(node))
    env_changes = [] if reader.same(in_folder, env) else profile_diff(env, in_folder)
    expected = release_files.compose_file(template, release.image)
    return {
        f".env differs from the inventory's {profile}": env_changes,
        "compose.yaml differs from the inventory's": release_files.compose_diff(
            compose, expected, release
        ),
        "the running server differs from .env": [mismatch] if mismatch else [],
    }
