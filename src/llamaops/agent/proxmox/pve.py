"""Reading the state of a Proxmox host."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import refusal
from ..gpu.nvidia import devices
from ..gpu.nvidia.devices import Device
from ..system.commands import run
from ..system.files import read_text
from . import guest
from .config import ContainerConfig


@dataclass(frozen=True)
class ProxmoxFacts:
    config: ContainerConfig
    guest_running: bool
    devices: tuple[Device, ...]


def require_proxmox() -> None:
    if not Path("/etc/pve/local").is_symlink():
        hint = "Check lxc_host in the inventory, and `systemctl status pve-cluster` on this host."
        raise refusal("/etc/pve", "is not mounted, so this is not a working Proxmox host", hint)


def facts(vmid: int, paths: tuple[str, ...]) -> ProxmoxFacts:
    require_proxmox()
    running = guest.init_pid(vmid) is not None
    return ProxmoxFacts(ContainerConfig.read(vmid), running, devices.on_this_host(paths))


def package_versions() -> dict[str, str]:
    return dict(
        re.findall(r"^([\w.-]+): (\d\S*)", run("pveversion", "--verbose").out, re.MULTILINE)
    )


def containers() -> dict[str, ContainerConfig]:
    require_proxmox()
    vmids = sorted(
        int(file.stem) for file in Path("/etc/pve/lxc").glob("*.conf") if file.stem.isdecimal()
    )
    return {str(vmid): ContainerConfig.read(vmid) for vmid in vmids}


def other_guests(vmid: int) -> list[str]:
    """Describe the other running guests.

    Refuse while Proxmox has one locked, as it does for a backup.
    """
    machines = {
        file.stem: ContainerConfig(read_text(file) or "")
        for file in Path("/etc/pve/qemu-server").glob("*.conf")
        if file.stem.isdecimal()
    }
    running = []
    for number, config in (containers() | machines).items():
        kind = "VM" if number in machines else "container"
        if reason := config.option("lock"):
            hint = "Wait for that to end. If the lock is left over, unlock it with pct or qm."
            raise refusal("", f"{kind} {number} is locked ({reason})", hint)
        runs = (
            Path(f"/run/qemu-server/{number}.pid").exists()
            if number in machines
            else guest.init_pid(int(number))
        )
        if runs and number != str(vmid):
            name = config.option("hostname") or config.option("name")
            running.append(
                f"{kind} {number} ({name})"
                + (", which does not start at boot" if not config.is_on("onboot") else "")
            )
    return running
