"""The node's settings, which `deploy` leaves there so that the agent can work alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import store
from .errors import refusal

SETTINGS = Path("/etc/llamaops/node.json")
AGENT = Path("/usr/local/sbin/llamaops-agent")

ProbeStyle = Literal["question", "exact-ok"]


@dataclass(frozen=True)
class Node:
    stack_dir: str
    models_dir: str
    devices: tuple[str, ...]
    probe: ProbeStyle
    floor_share: float
    stall_seconds: float
    drain_seconds: float
    postboot_delay: float
    postboot_always_restart: bool
    probe_interval: float
    restart_budget: int
    budget_window: float

    @property
    def compose_file(self) -> Path:
        return Path(self.stack_dir, "compose.yaml")

    @property
    def env_file(self) -> Path:
        return Path(self.stack_dir, ".env")

    @property
    def secrets_file(self) -> Path:
        return Path(self.stack_dir, "secrets.env")


def installed() -> Node:
    node = store.load(SETTINGS, Node)
    if node is None:
        cause = "is damaged" if SETTINGS.exists() else "is missing: nothing is deployed here yet"
        raise refusal("", f"{SETTINGS} {cause}", "Run deploy.")
    return node
