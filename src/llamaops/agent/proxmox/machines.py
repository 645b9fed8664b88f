"""The host's virtual machines, and the cards that they are given."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import Problem
from ..gpu import pci
from ..gpu.kind import Gpu
from ..system.files import read_text
from .config import ContainerConfig

MAPPINGS = Path("/etc/pve/mapping/pci.cfg")


def configs() -> dict[str, ContainerConfig]:
    """Return each VM's config by its ID. Those files have the same form as a container's."""
    files = (it for it in Path("/etc/pve/qemu-server").glob("*.conf") if it.stem.isdecimal())
    return {file.stem: ContainerConfig(read_text(file) or "") for file in sorted(files)}


def conflicts(gpu: Gpu) -> Iterator[Problem]:
    """Find the cards that both a VM and the host's driver want. Proxmox takes one when the VM starts."""
    for card in (it for it in gpu.pci_cards() if not it.is_reserved()):
        for vmid, key in _users(card.address):
            commands = [f"qm set {vmid} --delete {key}"]
            hint = "Take the card from the VM with that command."
            if len(gpu.pci_cards()) > 1 and gpu.installs_driver:
                reserve = f"driverctl --noprobe set-override {card.address} {pci.VFIO_DRIVER}"
                commands.append(f"apt install driverctl && {reserve} && reboot")
                hint = "Take the card from the VM with the first command, or reserve it with the second."
            cause = f"VM {vmid} is given the card {card.address}, and would hang at its next start"
            yield Problem(key, cause, hint, tuple(commands))


def taken_addresses() -> set[str]:
    """Return the addresses of the PCI devices that a VM is given."""
    return {folder.name for folder in pci.DEVICES.glob("*") if any(_users(folder.name))}


def _users(address: str) -> Iterator[tuple[str, str]]:
    """Yield each VM's ID and key that names a PCI address, or all functions of its device."""
    for vmid, config in configs().items():
        can_start = not config.is_on("template")
        for key, value in (config.entries() + config.entries("pending")) * can_start:
            named = _addresses(value) if re.fullmatch(r"hostpci\d+", key) else []
            if any(address.startswith(it if it.count(":") == 2 else f"0000:{it}") for it in named):
                yield vmid, key


def _addresses(value: str) -> list[str]:
    options = dict(item.rpartition("=")[::2] for item in value.split(","))
    listed = options.get("host") or options.get("") or _mapped(options.get("mapping", ""))
    return [address.lower() for address in listed.split(";") if address]


def _mapped(name: str) -> str:
    """Return this host's addresses for a resource mapping, with semicolons between them."""
    section = re.search(rf"(?m)^{re.escape(name)}\n((?:[ \t].*\n?)*)", read_text(MAPPINGS) or "")
    host = Path("/etc/pve/local").resolve().name
    lines = re.findall(r"\bmap (.*)", section[1] if section and name else "")
    maps = (dict(item.partition("=")[::2] for item in line.split(",")) for line in lines)
    return ";".join(it.get("path", "") for it in maps if it.get("node") == host)
