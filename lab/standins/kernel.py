"""What the host's kernel does at a boot: it finds the card, and loads modules."""

import re
import subprocess
from pathlib import Path

from . import amdgpu, firmware
from .driver import CARD, DEVICES, GTX_1060, INITRAMFS, KIND, MODULES, modprobe


def boot(argv: list[str]) -> None:
    """`lab-kernel mount` hides the real kernel's modules; `load` is systemd-modules-load."""
    if argv == ["mount"]:
        DEVICES.parent.mkdir(exist_ok=True)
        DEVICES.write_text(Path("/proc/devices").read_text())
        for folder in (MODULES, Path("/sys/bus")):
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder], check=True)
        subprocess.run(["mount", "--bind", DEVICES, "/proc/devices"], check=True)
        firmware.boot()
        kind = KIND.read_text() if KIND.exists() else "nvidia"
        if kind == "amd":
            amdgpu.plug_in()
        if kind == "nvidia":
            _plug_in()
        return
    for listing in filter(Path.exists, sorted(Path("/etc/modules-load.d").glob("*.conf"))):
        for name in re.findall(r"^\s*(\w[\w-]*)", listing.read_text(), re.MULTILINE):
            modprobe([name])


def _plug_in() -> None:
    CARD.mkdir(parents=True)
    for name, value in GTX_1060.items():
        (CARD / name).write_text(f"{value}\n")
    if "blacklist nouveau" not in INITRAMFS.read_text():
        (MODULES / "nouveau").mkdir()
