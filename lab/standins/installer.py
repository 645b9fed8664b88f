"""NVIDIA's .run installer, and the kernel's tools that see what it leaves.

A module is a text file that holds its version and licence. The initramfs is a copy of modprobe.d.
"""

import os
import re
import shutil
import sys
from pathlib import Path

from . import driver, programs

PROGRAMS = {"usr/bin/nvidia-smi": "nvidia_smi:main"}
HOST_PROGRAMS = {
    "usr/bin/nvidia-modprobe": "driver:nvidia_modprobe",
    "usr/bin/nvidia-persistenced": "installer:persistenced",
}
LICENCES = {"proprietary": "NVIDIA", "open": "Dual MIT/GPL"}


def main(argv: list[str]) -> str | None:
    version, *flags = argv
    options = dict(flag.partition("=")[::2] for flag in flags)
    if "--silent" not in options:
        return "ERROR: the lab's installer has no dialogs"
    if "--no-kernel-modules" in options:
        install(Path("/"), version, None)
        return None
    if (driver.MODULES / "nouveau").exists():
        return "ERROR: The Nouveau kernel driver is currently in use by your system."
    if not (driver.module_file().parents[2] / "build").exists():
        return "ERROR: Unable to find the kernel source tree for the currently running kernel."
    if not (shutil.which("cc") and shutil.which("dkms")):
        return "ERROR: Unable to find the development tool `cc` or `dkms` in your path."
    install(Path("/"), version, options.get("--kernel-module-type", "open"))
    return None


def install(root: Path, version: str, flavour: str | None) -> None:
    for program, target in (PROGRAMS | (HOST_PROGRAMS if flavour else {})).items():
        programs.write(root / program, target)
    driver.install_libraries(version, root)
    if flavour:
        module = root / driver.module_file().relative_to("/")
        module.parent.mkdir(parents=True, exist_ok=True)
        module.write_text(f"version: {version}\nlicense: {LICENCES[flavour]}\n")


def uninstall(root: Path) -> None:
    libraries = (root / driver.NVML.relative_to("/")).parent.glob("libnvidia-ml.so.*")
    for path in (*libraries, *(root / program for program in PROGRAMS | HOST_PROGRAMS)):
        path.unlink()
    (root / driver.module_file().relative_to("/")).unlink()


def persistenced(_argv: list[str]) -> None:
    """It holds the card open, from a daemon."""
    if os.fork() == 0:
        os.execvp("sleep", ["nvidia-persistenced", "infinity"])


def modinfo(argv: list[str]) -> str | None:
    module = driver.module_file(argv[argv.index("-k") + 1] if "-k" in argv else None)
    if argv[-1] != "nvidia" or not module.exists():
        return f"modinfo: ERROR: Module {argv[-1]} not found."
    sys.stdout.write(module.read_text())
    return None


def dkms(_argv: list[str]) -> None:
    for module in Path("/lib/modules").glob("*/updates/dkms/nvidia.ko"):
        print(f"nvidia/{module.read_text().split()[1]}, {module.parts[3]}, x86_64: installed")


def update_initramfs(_argv: list[str]) -> None:
    settings = sorted(Path("/etc/modprobe.d").glob("*.conf"))
    driver.INITRAMFS.write_text("".join(path.read_text() for path in settings))


def nvidia_ctk(argv: list[str]) -> str | None:
    """Only `config --set`, which without --in-place just prints."""
    setting = re.fullmatch(r"nvidia-container-cli\.no-cgroups=(true|false)", argv[-1])
    if argv[0] != "config" or "--set" not in argv or not setting:
        return f"the lab's nvidia-ctk does not know: {' '.join(argv)}"
    before = driver.TOOLKIT_CONFIG.read_text()
    after = re.sub(r"#?no-cgroups = \w+", f"no-cgroups = {setting[1]}", before)
    if "--in-place" in argv:
        driver.TOOLKIT_CONFIG.write_text(after)
    else:
        sys.stdout.write(after)
    return None
