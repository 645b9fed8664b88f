"""The driver on the machine that has the card. Reading it loads no module and creates no file."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ...errors import refusal
from ...state.store import STATE
from ...system import processes
from ...system.commands import ANY_STATUS, NOT_FOUND, run
from ...system.files import read_text
from ...system.host import kernel_release
from ...system.versions import version_order
from .. import pci
from ..pci import VFIO_DRIVER
from . import cards, smi
from .cards import Flavour, Module, PciCard
from .devices import CONTROL, VENDOR

PINS = ("/etc/kernel/next-boot-pin", "/etc/kernel/proxmox-boot-pin")  # the first wins
UNFINISHED = STATE / "driver-installer-unfinished"
DAEMON = "nvidia-persistenced"[:15]  # the kernel keeps 15 characters of a process's name
# The kernel's own drivers for these cards, as sysfs names them. `provision` blacklists them.
RIVALS = ("nouveau", "NovaCore", "nova_core", "nvidiafb")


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
    next_kernel: str = ""

    @property
    def holder(self) -> str:
        """Name the other driver that keeps NVIDIA's from a usable card, if there is one."""
        drivers = {card.bound_to for card in self.cards if card.is_usable}
        if others := drivers - {"", "nvidia"}:
            return min(others)
        return "nouveau" if self.nouveau and not self.loaded else ""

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
    daemon_runs = bool(processes.named(DAEMON))
    return DriverFacts(
        cards=tuple(card for card in pci_cards() if card.bound_to != VFIO_DRIVER),
        kernel=kernel,
        installed=module_for(kernel),
        loaded=smi.module_version(),
        libraries=None if is_cut_short() else smi.library_version(),
        nouveau=Path("/sys/module/nouveau").is_dir(),
        is_proxmox=Path("/etc/pve").is_dir(),
        has_persistence="Written by llamaops" not in unit.out and (not unit.status or daemon_runs),
        can_persist=Path("/usr/bin/nvidia-persistenced").exists(),
        next_kernel=next_kernel(),
    )


def decide(found: DriverFacts, version: str, flavour: Flavour | None) -> DriverPlan:
    """Decide what to install. A working driver that supports the card is kept, whatever its version."""
    if not found.cards:
        hint = f"See `lspci -k -d 10de:`. A card that {VFIO_DRIVER} holds cannot serve a container."
        raise refusal("", "this machine has no usable NVIDIA card", hint)
    if found.holder not in ("", *RIVALS):
        hint = "Remove the setting that binds it, which may be in /etc/modprobe.d, and reboot."
        raise refusal("", f"the driver {found.holder} holds the card", hint)
    reboot = found.holder and f"the {found.holder} driver holds the card until the next boot"
    suits = found.installed and not cards.incompatibility(found.cards, found.installed)
    if found.installed and suits and found.libraries == found.installed.version:
        if found.loaded not in (None, found.libraries):
            reboot = f"module {found.loaded} is loaded, but {found.libraries} is installed"
        return DriverPlan(reboot=reboot)
    if not found.installed and found.loaded and found.loaded == found.libraries:
        return DriverPlan()  # it works, although its module file is gone
    if (
        found.nouveau and not reboot
    ):  # it has an older card, and the installer will not run beside it
        reboot = "the nouveau driver is loaded until the next boot"
    return DriverPlan(choose(found, version, flavour), reboot)


def choose(found: DriverFacts, version: str, flavour: Flavour | None) -> Module:
    wanted = Module(version, flavour or cards.flavour_for(found.cards))
    if why := cards.incompatibility(found.cards, wanted):
        raise refusal("", why, "Fix nvidia_driver_version or nvidia_module_type.")
    for kernel in (found.kernel, found.next_kernel):
        if needed := cards.needed_for(kernel, version):
            cause = f"driver {version} does not build on kernel {kernel}"
            raise refusal("", cause, f"Set nvidia_driver_version to {needed} or later.")
    return wanted


def is_cut_short() -> bool:
    """Return whether the installer was killed, and nobody has installed a working driver since."""
    if not UNFINISHED.exists():
        return False
    agree = smi.module_version() is not None and smi.module_version() == smi.library_version()
    return (
        not agree or run("nvidia-smi", "--list-gpus", accept=ANY_STATUS).status not in smi.WORKING
    )


def pci_cards() -> list[PciCard]:
    return [PciCard(it.address, it.device_id, it.bound_to) for it in pci.cards(VENDOR)]


def free_cards(taken: Collection[str]) -> list[PciCard]:
    """List the usable cards, without those that are reserved or at the `taken` addresses."""
    free = (it for it in pci_cards() if it.bound_to != VFIO_DRIVER and it.address not in taken)
    return [it for it in free if it.is_usable]


def module_for(kernel: str) -> Module | None:
    for name in ("nvidia", "nvidia-current", "nvidia-current-open"):  # NVIDIA's name, and Debian's
        shown = run("modinfo", "-k", kernel, name, accept=ANY_STATUS).out
        if version := re.search(r"^version:\s*(\d+\.[\d.]+)", shown, re.MULTILINE):
            is_open = re.search(r"^license:.*MIT", shown, re.MULTILINE)
            return Module(version[1], "open" if is_open else "proprietary")
    return None


def is_in_dkms(version: str) -> bool | None:
    """Return whether DKMS will build this version for a new kernel, or None if there is no DKMS."""
    ran = run("dkms", "status", accept=ANY_STATUS)
    listed = re.search(rf"(?m)^nvidia[\w-]*(/|, ){re.escape(version)}\b", ran.out)
    return None if ran.status == NOT_FOUND else bool(listed)


def next_kernel() -> str:
    """Return the kernel that will boot next: the pinned one, or else the newest."""
    pinned = ((read_text(Path(pin)) or "").strip() for pin in PINS)
    kernels = [path.name.removeprefix("vmlinuz-") for path in Path("/boot").glob("vmlinuz-*")]
    return next(filter(None, pinned), max(kernels, key=version_order, default=kernel_release()))


def next_version() -> str | None:
    return module.version if (module := module_for(next_kernel())) else None


def other_users(ours: tuple[int, ...] = ()) -> list[str]:
    """Describe the processes that keep the module loaded, except these and the persistence daemon."""
    users = processes.using_device(CONTROL).items()
    return [f"{name} (pid {pid})" for pid, name in users if pid not in ours and name != DAEMON]


def release() -> None:
    """Stop the persistence daemon, so that the installer can unload the module."""
    run("systemctl", "stop", "nvidia-persistenced.service", accept=ANY_STATUS)


def resume() -> None:
    """Load the module that is installed now, and make its device files."""
    run("systemctl", "restart", "nvidia-modprobe-ensure.service", accept=ANY_STATUS)
    run("systemctl", "start", "nvidia-persistenced.service", accept=ANY_STATUS)


def is_packaged() -> bool:
    """Whether apt owns the libraries, which NVIDIA's installer must then not replace."""
    return not run("dpkg-query", "--search", "*/libnvidia-ml.so.1", accept=ANY_STATUS).status
