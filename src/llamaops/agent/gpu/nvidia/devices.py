"""NVIDIA's device files, and the numbers that they must have."""

import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path

FRONTEND_MAJOR = 195
USABLE = "usable"


@dataclass(frozen=True)
class Device:
    path: str
    major: int | None  # UVM's major is assigned when its module loads, and can differ at each boot
    minor: int

    def state(self, root: str = "") -> str:
        """Return `usable`, or what is wrong with the device file under `root`."""
        try:
            found = Path(root + self.path).stat()
        except FileNotFoundError:
            return "missing"
        if not stat.S_ISCHR(
            found.st_mode
        ):  # an optional bind mount of a missing device leaves an empty file
            return "an empty file, not a device"
        major, minor = os.major(found.st_rdev), os.minor(found.st_rdev)
        if (major, minor) != (self.major or major, self.minor):
            return f"device {major}:{minor}, not {self.major}:{self.minor}"
        return USABLE


def paths(cards: tuple[int, ...]) -> tuple[str, ...]:
    """List the device files that CUDA needs for these cards."""
    shared = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
    return (*(f"/dev/nvidia{card}" for card in cards), *shared)


def device(path: str, uvm_major: int | None) -> Device:
    name = path.removeprefix("/dev/nvidia")
    if name in ("-uvm", "-uvm-tools"):
        return Device(path, uvm_major, int(name == "-uvm-tools"))
    return Device(path, FRONTEND_MAJOR, 255 if name == "ctl" else int(name))


def on_this_host(wanted: tuple[str, ...]) -> tuple[Device, ...]:
    characters = Path("/proc/devices").read_text().partition("Block devices:")[0]
    uvm = re.search(r"^\s*(\d+) nvidia-uvm$", characters, re.MULTILINE)
    return tuple(device(path, int(uvm[1]) if uvm else None) for path in wanted)


def card_numbers() -> tuple[int, ...]:
    """Return the N of each /dev/nvidiaN on this machine."""
    files = filter(Path.is_char_device, Path("/dev").glob("nvidia[0-9]*"))
    return tuple(sorted(int(file.name.removeprefix("nvidia")) for file in files))
