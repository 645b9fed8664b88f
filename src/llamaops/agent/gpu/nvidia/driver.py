"""The driver on the machine that has the card. Reading it loads no module and creates no file."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...errors import refusal
from ...state.store import STATE
from ...system import processes
from ...system.commands import ANY_STATUS, run
from ...system.files import read_text
from ...system.host import kernel_release
from . import cards, smi
from .cards import Flavour, Module, PciCard

PINS = ("/etc/kernel/next-boot-pin", "/etc/kernel/proxmox-boot-pin")  # the first wins
UNFINISHED = STATE / "driver-installer-unfinished"
VFIO_DRIVER = "vfio-pci"


@dataclass(frozen=True)
class DriverFacts:
    cards: tuple[PciCard, ...]  # without those that are reserved for a virtual machine
    kernel: str
    installed: Module | None  # for that kernel
    loaded: str | None
    libraries: str | None
    nouveau: bool
    is_proxmox: bool
    has_persistence: bool  # it has a persistence daemon that is not our unit
    can_persist: bool

    def headers_for(self, kernel: str) -> str:
        return f"{'proxmox' if self.is_proxmox else 'linux'}-headers-{kernel}"


@dataclass(frozen=True)
class DriverPlan:
    """What `provision` does about the driver."""

    install: Module | None = None
    reboot: str = ""  # why a reboot is needed first


def facts() -> DriverFacts:
    kernel = kernel_release()
    unit = run("systemctl", "cat", "nvidia-persistenced.service", accept=ANY_STATUS)
    daemon_runs = bool(
        processes.named("nvidia-persistenced"[:15])
    )  # the kernel keeps 15 characters of a name
    return DriverFacts(
        cards=tuple(card for card in pci_cards() if card.bound_to != VFIO_DRIVER),
        kernel=kernel,
        installed=module_for(kernel),
        loaded=smi.module_version(),
        libraries=None if UNFINISHED.exists() else smi.library_version(),
        nouveau=Path("/sys/module/nouveau").is_dir(),
        is_proxmox=Path("/etc/pve").is_dir(),
        has_persistence="Written by llamaops" not in unit.out and (not unit.status or daemon_runs),
        can_persist=Path("/usr/bin/nvidia-persistenced").exists(),
    )


def decide(found: DriverFacts, version: str, flavour: Flavour | None) -> DriverPlan:
    """Decide what to install. A working driver that supports the card is kept, whatever its version."""
    if not found.cards:
        hint = f"See `lspci -k -d 10de:`. A card that {VFIO_DRIVER} holds cannot serve a container."
        raise refusal("", "this machine has no usable NVIDIA card", hint)
    reboot = "the nouveau driver holds the card until the next boot" if found.nouveau else ""
    suits = found.installed and not cards.incompatibility(found.cards, found.installed)
    if found.installed and suits and found.libraries == found.installed.version:
        if found.loaded not in (None, found.libraries):
            reboot = f"module {found.loaded} is loaded, but {found.libraries} is installed"
        return DriverPlan(reboot=reboot)
    if not found.installed and found.loaded and found.loaded == found.libraries:
        return DriverPlan()  # it works, although its module file is gone
    wanted = Module(version, flavour or cards.flavour_for(found.cards))
    if why := cards.incompatibility(found.cards, wanted):
        raise refusal("", why, "Fix nvidia_driver_version or nvidia_module_type.")
    return DriverPlan(wanted, reboot)


def pci_cards() -> list[PciCard]:
    def value(device: Path, name: str) -> int:
        return int(read_text(device / name) or "0", 16)

    return [
        PciCard(device.name, value(device, "device"), _bound_to(device))
        for device in sorted(Path("/sys/bus/pci/devices").glob("*"))
        if value(device, "vendor") == 0x10DE and value(device, "class") >> 16 == 3  # display
    ]


def module_for(kernel: str) -> Module | None:
    for name in ("nvidia", "nvidia-current", "nvidia-current-open"):  # NVIDIA's name, and Debian's
        shown = run("modinfo", "-k", kernel, name, accept=ANY_STATUS).out
        if version := re.search(r"^version:\s*(\d+\.[\d.]+)", shown, re.MULTILINE):
            is_open = re.search(r"^license:.*MIT", shown, re.MULTILINE)
            return Module(version[1], "open" if is_open else "proprietary")
    return None


def next_kernel() -> str:
    """Return the kernel that will boot next: the pinned one, or else the newest."""
    pinned = ((read_text(Path(pin)) or "").strip() for pin in PINS)
    kernels = [path.name.removeprefix("vmlinuz-") for path in Path("/boot").glob("vmlinuz-*")]
    return next(filter(None, pinned), max(kernels, key=version_order, default=kernel_release()))


def next_version() -> str | None:
    return module.version if (module := module_for(next_kernel())) else None


def version_order(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def users() -> list[str]:
    return processes.using_device("/dev/nvidiactl")


def is_packaged() -> bool:
    """Whether apt owns the libraries, which NVIDIA's installer must then not replace."""
    return not run("dpkg-query", "--search", "*/libnvidia-ml.so.1", accept=ANY_STATUS).status


def _bound_to(device: Path) -> str:
    return (device / "driver").readlink().name if (device / "driver").is_symlink() else ""
