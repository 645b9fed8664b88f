"""The node at a glance. It asks the model nothing."""

from dataclasses import dataclass, replace

from . import lock, server, settings, standing
from .probe.examination import Examination
from .probe.health import Health
from .profile import dotenv, reader
from .release import record, stack
from .release.change import Offer
from .release.record import Release
from .resources.base import diff
from .settings import Node
from .system import clock
from .system.files import read_text


@dataclass(frozen=True)
class Status:
    health: Health
    age: float | None  # of the verdict, if it is an earlier examination's
    release: int | None
    image: str
    memory: int | None
    uptime: float | None
    locked_by: str | None
    differences: dict[str, list[str]]  # by what differs from what


def gather(offer: Offer) -> Status:
    node, release = settings.installed(), record.current()
    examination = Examination(node, record.baselines())
    examination.look()
    health, age, container = examination.health(), None, examination.container
    running = container if container and container.running else None
    last = standing.recall()
    if examination.is_open and last and running and last.start == running.started_at:
        health, age = replace(health, verdict=last.verdict, speed=last.speed), last.at.age()
    differences = _differences(node, offer, release, running) if release else {}
    return Status(
        health,
        age,
        release=release.number if release else None,
        image=str(release.image) if release else "",
        memory=running.processes().memory() if running else None,
        uptime=max(clock.now().timestamp() - running.start_time, 0) if running else None,
        locked_by=lock.holder("change") or lock.holder("server"),
        differences={what: lines for what, lines in differences.items() if lines},
    )


def _differences(
    node: Node, offer: Offer, release: Release, running: server.Container | None
) -> dict[str, list[str]]:
    env, compose = read_text(node.env_file) or "", read_text(node.compose_file) or ""
    profile = dotenv.values(env).get("PROFILE", release.profile)
    offered = offer.profiles.get(profile, "")
    on_disk = replace(release, profile=profile, env=env)
    unserved = (
        running and stack.not_served(node, running, on_disk)
        if reader.same(env, env)
        else "it is invalid"
    )
    return {
        f".env differs from the inventory's {profile}": []
        if reader.same(offered, env)
        else diff(offered, env),
        "compose.yaml differs from the inventory's": diff(
            stack.compose_file(offer.template, release.image), compose
        ),
        "the running server differs from .env": [unserved] if unserved else [],
    }
