"""Causes of a fault that a restart of the server, or of Docker, would not cure."""

from collections.abc import Iterable
from pathlib import Path

from ..gpu.kinds import gpu_of
from ..models import integrity
from ..probe.health import Health
from ..stack.server import Container
from ..state import releases
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..verdict import Cause, VerdictName


def lasting(node: NodeSettings, container: Container, verdict: VerdictName) -> Cause | None:
    """Return the reason why a restart would not cure this verdict, if one is known."""
    gpu = gpu_of(node)
    if verdict == "slow" and (reason := gpu.slowdown()):
        fix = "Check the card's cooling and power supply. Reboot the host if its clocks stay low."
        return Cause(f"the card has lowered its clocks ({reason})", fix)
    if verdict in ("down", "cpu-fallback") and (cause := gpu.lasting_cause(container.start_log())):
        return cause
    release = releases.current()
    for member in release.members if release and not releases.PENDING.exists() else ():
        if (
            member.profile == container.profile and member.model
        ):  # if damaged, it would not come back
            return integrity.damage(Path(node.models_dir), member.model)
    return None


def may_be_damage(health: Health) -> bool:
    """Return whether a start has failed as it would with a damaged model."""
    return any(it.verdict.name in ("down", "garbage") for it in (health, *health.models))


def hash_models(node: NodeSettings, suspects: Iterable[Release]) -> Cause | None:
    """Check the models of releases against their checksums. Later checks remember the damage."""
    models, folder = {it for release in suspects for it in release.models}, Path(node.models_dir)
    found = [integrity.damage(folder, model, hash_again=True) for model in models]
    return next(filter(None, found), None)
