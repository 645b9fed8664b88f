"""The graphics cards on the PCI bus."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..system.files import read_text

DEVICES = Path("/sys/bus/pci/devices")
VFIO_DRIVER = "vfio-pci"
DISPLAY_CLASS = 3


@dataclass(frozen=True)
class PciDevice:
    address: str
    vendor: int
    device_id: int
    bound_to: str  # the kernel driver that has it

    @property
    def ids(self) -> str:
        return f"{self.vendor:04x}:{self.device_id:04x}"

    def is_reserved(self) -> bool:
        """Return whether it goes to vfio-pci at every boot, before its own driver can take it."""
        override = (read_text(DEVICES / self.address / "driver_override") or "").strip()
        files = (Path("/proc/cmdline"), *Path("/etc/modprobe.d").glob("*.conf"))
        settings = "\n".join(read_text(file) or "" for file in files)
        by_id = re.search(rf"(?im)^[^#\n]*vfio.pci.*ids=\S*{self.ids}", settings)
        return self.bound_to == VFIO_DRIVER and (override == VFIO_DRIVER or bool(by_id))


def cards(vendor: int) -> list[PciDevice]:
    folders = (it for it in sorted(DEVICES.glob("*")) if _value(it, "class") >> 16 == DISPLAY_CLASS)
    return [card for card in map(describe, folders) if card.vendor == vendor]


def describe(folder: Path) -> PciDevice:
    """Describe the device that has this folder in sysfs."""
    driver = folder / "driver"
    bound_to = driver.readlink().name if driver.is_symlink() else ""
    address = folder.resolve().name
    return PciDevice(address, _value(folder, "vendor"), _value(folder, "device"), bound_to)


def _value(folder: Path, name: str) -> int:
    return int(read_text(folder / name) or "0", 16)
