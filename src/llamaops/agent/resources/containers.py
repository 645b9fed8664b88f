"""A Proxmox container, and its config."""

from dataclasses import dataclass

from ..check import USABLE
from ..gpu import kinds
from ..proxmox import config, creation, guest, sizing
from ..proxmox.config import ContainerConfig
from ..state import store
from ..system import processes
from ..system.commands import run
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
class ContainerOptions(Resource):
    """A container with these options, made from the template if there is none. `disk` is in GiB."""

    kind = "container_options"
    vmid: int
    options: dict[str, str]
    os_template: str = ""
    template_storage: str = "local"
    ssh_keys: str = ""

    @property
    def label(self) -> str:
        if "rootfs" not in self.options:
            return f"container {self.vmid}'s options"
        cores, memory, disk = (self.options.get(key, "") for key in ("cores", "memory", "rootfs"))
        sizes = f"{cores} cores, {memory} MiB of RAM and {disk.rpartition(':')[2]} GiB of disk"
        return f"a new container {self.vmid}, with {sizes}"

    def expected(self) -> State:
        return {"state": "present", **self.options}

    def actual(self) -> State:
        if not config.path(self.vmid).exists():
            return {}
        current = ContainerConfig.read(self.vmid)
        state = {"state": "present", **{key: self._held(current, key) for key in self.options}}
        if state != self.expected():
            config.require_editable(self.vmid, current)
        return state

    def disruption(self, actual: State) -> str | None:
        pending = actual and actual.get("features") != self.options.get("features")
        restart = f"restart container {self.vmid} to let it run Docker"
        return restart if pending and guest.init_pid(self.vmid) else None

    def fix(self, actual: State) -> None:
        if not actual:
            creation.create(
                self.vmid, self.os_template, self.template_storage, self.options, self.ssh_keys
            )
            return
        restart = self.disruption(actual)
        store.back_up(config.path(self.vmid))
        for key, value in self.options.items():
            words = (
                ("resize", "rootfs", f"{value}G") if key == "disk" else ("set", f"--{key}", value)
            )
            if actual[key] != value:
                run("pct", words[0], str(self.vmid), *words[1:], timeout=600)
        if restart:
            guest.start_or_restart(self.vmid)

    def _held(self, current: ContainerConfig, key: str) -> str:
        """Return an option's current value for comparing.

        Proxmox adds to some values, and reorders lists.
        """
        if key == "disk":
            return f"{sizing.size_of(current, key):g}"
        if key in ("unprivileged", "onboot"):  # Proxmox leaves out one that is off
            return str(int(current.is_on(key)))
        held, wanted = current.option(key) or "", self.options[key]
        same = set(wanted.split(",")) <= set(held.split(",")) or (key == "rootfs" and held)
        return wanted if same else held


@dataclass(frozen=True)
class Container(Resource):
    """A running container that can use the given devices. It gains them only by starting."""

    kind = "container"
    vmid: int
    devices: tuple[str, ...] = ()
    locks_memory: bool = False

    def __post_init__(self) -> None:
        for path in self.devices:
            if not kinds.is_device_file(path):
                raise ValueError(
                    f"devices takes only the GPU's device files, and {path} is not one"
                )

    @property
    def label(self) -> str:
        return f"container {self.vmid}"

    def expected(self) -> State:
        locking = {"locked memory": "unlimited"} if self.locks_memory else {}
        return {"state": "running", **dict.fromkeys(self.devices, USABLE), **locking}

    def actual(self) -> State:
        if (pid := guest.init_pid(self.vmid)) is None:
            return {"state": "stopped"}
        locking = {"locked memory": str(processes.lock_limit(pid) or "unlimited")}
        return {"state": "running", **guest.device_states(self.vmid, self.devices), **locking}

    def disruption(self, actual: State) -> str | None:
        has_card = all(actual.get(path) == USABLE for path in self.devices)
        why = "let it lock memory" if has_card else "give it the GPU"
        return f"restart container {self.vmid} to {why}" if actual["state"] == "running" else None

    def fix(self, actual: State) -> None:
        guest.start_or_restart(self.vmid)
