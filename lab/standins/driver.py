"""The NVIDIA kernel modules, `modprobe` and `nvidia-modprobe`.

A loaded module is a folder in /sys/module and a line in /proc/devices, both mounted over. The
device nodes are real, and lead to no driver.
"""

import os
import re
import shutil
import stat
import sys
from itertools import pairwise
from pathlib import Path

VERSION = "580.95.05"
MODULES = Path("/sys/module")
DEVICES = Path("/run/lab/devices")
FRONTEND_MAJOR = 195
OFF_THE_BUS = MODULES / "nvidia/off-the-bus"  # gone with the module, at a reboot
MOVED_MAJOR = Path("/var/lib/lab-uvm-major")
KIND = Path("/var/lib/lab-card")  # holds amd or none, if the host has no NVIDIA card
INITRAMFS = Path("/boot/initrd.img")
CARD = Path("/sys/bus/pci/devices/0000:01:00.0")
GTX_1060 = {"vendor": "0x10de", "device": "0x1c03", "class": "0x030000"}
TOOLKIT_CONFIG = Path("/etc/nvidia-container-runtime/config.toml")
NVML = Path("/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1")


def modprobe(argv: list[str]) -> int:
    for name in (word.replace("-", "_") for word in argv if not word.startswith("-")):
        if (
            name not in ("nvidia", "nvidia_uvm", "nvidia_modeset", "nvidia_drm")
            or not module_file().exists()
        ):
            print(f"modprobe: FATAL: Module {name} not found", file=sys.stderr)
            return 1
        if (MODULES / "nouveau").exists():
            print(f"modprobe: ERROR: could not insert '{name}': No such device", file=sys.stderr)
            return 1
        _load("nvidia")
        _load(name)
    return 0


def nvidia_modprobe(argv: list[str]) -> int:
    """With -u, `-c` names a UVM minor, so `-u -c 0` does not make /dev/nvidia0."""
    minors = [int(value) for flag, value in pairwise(argv) if flag == "-c"]
    if modprobe(["nvidia_uvm" if "-u" in argv else "nvidia"]):
        return 1
    for minor in minors:
        if "-u" in argv:
            _make_node("nvidia-uvm", _majors()["nvidia-uvm"], minor)
            _make_node("nvidia-uvm-tools", _majors()["nvidia-uvm"], minor + 1)
        else:
            _make_node("nvidiactl" if minor == 255 else f"nvidia{minor}", FRONTEND_MAJOR, minor)
    return 0


def unload() -> None:
    for folder in MODULES.glob("nvidia*"):
        shutil.rmtree(folder)
    DEVICES.write_text(re.sub(r"(?m)^ *\d+ nvidia.*\n", "", DEVICES.read_text()))


def module_file(kernel: str | None = None) -> Path:
    return Path("/lib/modules", kernel or os.uname().release, "updates/dkms/nvidia.ko")


def install_libraries(version: str, root: Path = Path("/")) -> None:
    """As with the real ones, the version is in the name of the file that the link leads to."""
    link = root / NVML.relative_to("/")
    for old in link.parent.glob("libnvidia-ml.so.*"):
        old.unlink()
    link.with_name(f"libnvidia-ml.so.{version}").touch()
    link.symlink_to(f"libnvidia-ml.so.{version}")


def library_version() -> str | None:
    return NVML.resolve().name.partition(".so.")[2] if NVML.exists() else None


def module_version() -> str | None:
    version = MODULES / "nvidia/version"
    return version.read_text().strip() if version.exists() else None


def move_uvm_major() -> int:
    """Load UVM again under another number, which it also gets at every later boot."""
    old = _majors()["nvidia-uvm"]
    MOVED_MAJOR.write_text(str(old - 1))
    DEVICES.write_text(DEVICES.read_text().replace(f"{old} nvidia-uvm\n", ""))
    _register_uvm()
    nvidia_modprobe(["-u", "-c", "0"])
    return _majors()["nvidia-uvm"]


def _register_uvm() -> None:
    """A dynamic major: never one that a real driver has."""
    highest = int(MOVED_MAJOR.read_text()) if MOVED_MAJOR.exists() else 510
    _register(max(set(range(400, highest + 1)) - set(_majors().values())), "nvidia-uvm")


def _load(name: str) -> None:
    if (MODULES / name).exists():
        return
    (MODULES / name).mkdir()
    (MODULES / name / "version").write_text(f"{module_file().read_text().split()[1]}\n")
    if name == "nvidia":
        _register(FRONTEND_MAJOR, "nvidia")
        _register(FRONTEND_MAJOR, "nvidiactl")
    elif name == "nvidia_uvm":
        _register_uvm()


def _majors() -> dict[str, int]:
    characters = DEVICES.read_text().partition("Block devices:")[0]
    return {name: int(major) for major, name in re.findall(r"(\d+) (\S+)", characters)}


def _register(major: int, name: str) -> None:
    blocks = "\nBlock devices:"
    DEVICES.write_text(DEVICES.read_text().replace(blocks, f"{major} {name}\n{blocks}"))


def _make_node(name: str, major: int, minor: int) -> None:
    path, numbers = Path("/dev") / name, os.makedev(major, minor)
    if not (path.is_char_device() and path.stat().st_rdev == numbers):
        path.unlink(missing_ok=True)
        os.mknod(path, stat.S_IFCHR, numbers)
        path.chmod(0o666)
