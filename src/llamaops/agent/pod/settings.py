"""What the manifests tell the agent, and the files through which it tells the kubelet."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import refusal
from ..state import store
from ..state.releases import Release
from ..state.settings import NodeSettings

FILE = Path("/llamaops/pod.json")
CHECKS = Path("/llamaops-checks/passed.json")  # in the volume, so that the next pod has it
# Each of these begins with the server's process ID, so it means nothing once that process has ended.
READY, RESTART, REFUSED = (store.RUNTIME / name for name in ("ready", "restart", "refused"))


@dataclass(frozen=True)
class PodSettings:
    node: NodeSettings
    release: Release
    hub_endpoint: str
    accept_loss: tuple[str, ...] = ()


def load() -> PodSettings:
    if not (given := store.load(FILE, PodSettings)):
        raise refusal(str(FILE), "is missing or damaged", "Run render again, and apply its files.")
    return given
