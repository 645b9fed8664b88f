"""Reading the state of a Proxmox host."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import refusal
from ..gpu import kinds
from ..gpu.device import Device
from ..system.commands import run
from . import guest, machines, passthrough
from .config import ContainerConfig


@dataclass(frozen=True)
class ProxmoxFacts:
    config: ContainerConfig
    guest_running: bool
    devices: tuple[Device, ...]
    groups: dict[str, int] = field(default_factory=dict)  # the guest's IDs for the devices' groups


def require_proxmox() -> None:
    if not Path("/etc/pve/local").is_symlink():
        hint = "Check lxc_host in the inventory, and `systemctl status pve-cluster` on this host."
        raise refusal("/etc/pve", "is not mounted, so this is not a working Proxmox host", hint)


def facts(vmid: int, paths: tuple[str, ...], may_start: bool = False) -> ProxmoxFacts:
    """With `may_start`, a stopped container runs for a moment if its group IDs are needed."""
    require_proxmox()
    running, config = guest.init_pid(vmid) is not None, ContainerConfig.read(vmid)
    devices, groups = kinds.devices(paths), {}
    new = passthrough.plan(config, devices).entries.values()
    if (names := {it.group for it in devices if it.group and it.path in new}) and running:
        groups = guest.groups(vmid, names)
    elif names and may_start:
        guest.start_or_restart(vmid)
        groups = guest.groups(vmid, names)
        guest.shut_down(vmid)
        config = ContainerConfig.read(vmid)  # a start applies its pending changes
    return ProxmoxFacts(config, running, devices, groups)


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
    vms = machines.configs()
    running = []
    for number, config in (containers() | vms).items():
        kind = "VM" if number in vms else "container"
        if (reason := config.option("lock")) not in (None, "suspended"):  # that one rests on disk
            hint = "Wait for that to end. If the lock is left over, unlock it with pct or qm."
            raise refusal("", f"{kind} {number} is locked ({reason})", hint)
        runs = (
            Path(f"/run/qemu-server/{number}.pid").exists()
            if number in vms
            else guest.init_pid(int(number))
        )
        if runs and number != str(vmid):
            name = config.option("hostname") or config.option("name")
            running.append(
                f"{kind} {number} ({name})"
                + (", which does not start at boot" if not config.is_on("onboot") else "")
            )
    return running
