"""A Proxmox container, and its config."""

from dataclasses import dataclass

from ..proxmox import config, devices, guest
from ..proxmox.config import ContainerConfig
from .base import Resource, State


@dataclass(frozen=True)
class ConfigLines(Resource):
    """Lines that the live section of a container's config must hold, by parsed value."""

    kind = "container_config"
    vmid: int
    content: str
    digest: str  # of the config that these lines were chosen for

    @property
    def label(self) -> str:
        return str(config.path(self.vmid))

    def expected(self) -> State:
        return {"content": "\n".join(self._lines())}

    def actual(self) -> State:
        current = ContainerConfig.read(self.vmid)
        held = [line for line in self._lines() if current.holds(line)]
        if held != self._lines():
            config.require_editable(self.vmid, current)
        return {"content": "\n".join(held)}

    def fix(self, actual: State) -> None:
        config.add_lines(self.vmid, self._lines(), self.digest)

    def _lines(self) -> list[str]:
        return [line for line in self.content.splitlines() if line.strip()]


@dataclass(frozen=True)
class Container(Resource):
    """A running container that can use the given devices. It gains them only by starting."""

    kind = "container"
    vmid: int
    devices: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"container {self.vmid}"

    def expected(self) -> State:
        return {"state": "running", **dict.fromkeys(self.devices, devices.USABLE)}

    def actual(self) -> State:
        if guest.init_pid(self.vmid) is None:
            return {"state": "stopped"}
        return {"state": "running", **guest.device_states(self.vmid, self.devices)}

    def disruption(self, actual: State) -> str | None:
        running = actual["state"] == "running"
        return f"restart container {self.vmid} to give it the GPU" if running else None

    def fix(self, actual: State) -> None:
        guest.start_or_restart(self.vmid)
