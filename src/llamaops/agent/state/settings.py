"""The node's settings, which `deploy` leaves there so that the agent can work alone."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..errors import refusal
from . import store

SETTINGS = Path("/etc/llamaops/node.json")
SECRETS = Path("/etc/llamaops/secrets.json")
AGENT = Path("/usr/local/sbin/llamaops-agent")

GpuName = Literal["nvidia", "amd", "intel", "none"]
DEFAULT_GPU: GpuName = "nvidia"
ProbeStyle = Literal["question", "exact-ok"]
EngineName = Literal["llama-server", "ollama", "model-runner", "localai"]
WebhookFormat = Literal["json", "ntfy", "discord", "slack", "gotify"]


@dataclass(frozen=True)
class EngineSettings:
    """A server of another engine, which the watchdog watches but llamaops does not deploy."""

    engine: EngineName
    url: str
    models: tuple[str, ...]
    restart: tuple[str, ...]
    check_gpu: bool
    longest_request: float


@dataclass(frozen=True)
class Secrets:
    api_key: str = field(default="", repr=False)  # only for another engine
    webhook: str = field(default="", repr=False)
    heartbeat: str = field(default="", repr=False)


@dataclass(frozen=True)
class GateSettings:
    """Those of the node's settings that decide whether a server passes. A release holds its own."""

    gpu: GpuName
    devices: tuple[str, ...]
    probe: ProbeStyle
    floor_share: float
    stall_seconds: float


@dataclass(frozen=True)
class NodeSettings:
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
    name: str = ""
    interval: float = 30
    observe_only: bool = False
    restart_docker: bool = True
    probe_after_traffic: bool | None = None
    runaway_tokens: int = 16384
    webhook_format: WebhookFormat = "json"
    alert_command: tuple[str, ...] = ()
    metrics_file: str = ""
    engine: EngineSettings | None = None
    gpu: GpuName = DEFAULT_GPU
    hold_seconds: float = 900

    @property
    def gate(self) -> GateSettings:
        return GateSettings(
            self.gpu, self.devices, self.probe, self.floor_share, self.stall_seconds
        )

    def with_gate(self, gate: GateSettings | None) -> "NodeSettings":
        return replace(self, **vars(gate)) if gate else self

    @property
    def compose_file(self) -> Path:
        return Path(self.stack_dir, "compose.yaml")

    @property
    def env_file(self) -> Path:
        return Path(self.stack_dir, ".env")

    @property
    def secrets_file(self) -> Path:
        return Path(self.stack_dir, "secrets.env")

    @property
    def release_files(self) -> tuple[Path, ...]:
        return self.compose_file, self.env_file, self.secrets_file


def installed() -> NodeSettings:
    node = store.load(SETTINGS, NodeSettings)
    if node is None:
        cause = "is damaged" if SETTINGS.exists() else "is missing: nothing is deployed here yet"
        raise refusal("", f"{SETTINGS} {cause}", "Run deploy.")
    return node


def secrets() -> Secrets:
    return store.load(SECRETS, Secrets) or Secrets()


def files() -> list[Path]:
    """List all that llamaops keeps in /etc/llamaops."""
    names = ("upgrades", "deployed", "access", "secrets", "node")
    documents = (SETTINGS.with_name(f"{name}.json") for name in names)
    return [path for document in documents for path in (store.mirror(document), document)]
