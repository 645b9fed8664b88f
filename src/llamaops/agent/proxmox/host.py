"""The facts of a Proxmox host."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import refusal
from . import devices, guest
from .config import ContainerConfig
from .devices import Device


@dataclass(frozen=True)
class Facts:
    config: ContainerConfig
    guest_running: bool
    devices: tuple[Device, ...]


def facts(vmid: int, paths: tuple[str, ...]) -> Facts:
    if not Path("/etc/pve/local").is_symlink():
        hint = "Check lxc_host in the inventory, and `systemctl status pve-cluster` on this host."
        raise refusal("/etc/pve", "is not mounted, so this is no working Proxmox host", hint)
    running = guest.init_pid(vmid) is not None
    return Facts(ContainerConfig.read(vmid), running, devices.on_this_host(paths))
