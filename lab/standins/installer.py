"""NVIDIA's .run installer, and the kernel's tools that see what it leaves.

The running kernel's module is a text file that holds its version and licence.
The initramfs is a copy of modprobe.d.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from . import card, driver, firmware, programs

PROGRAMS = {"usr/bin/nvidia-smi": "nvidia_smi:main"}
HOST_PROGRAMS = {
    "usr/bin/nvidia-modprobe": "driver:nvidia_modprobe",
    "usr/bin/nvidia-persistenced": "installer:persistenced",
}
LICENCES = {"proprietary": "NVIDIA", "open": "Dual MIT/GPL"}
SOURCE = {
    "nvidia.c": '#include <linux/module.h>\nMODULE_LICENSE("NVIDIA");\n'
    'MODULE_VERSION("@VERSION@");\nMODULE_DESCRIPTION("It drives nothing");\n',
    "Makefile": "obj-m := nvidia.o\n",
    "dkms.conf": "PACKAGE_NAME=nvidia\nPACKAGE_VERSION=@VERSION@\nAUTOINSTALL=yes\n"
    "BUILT_MODULE_NAME[0]=nvidia\nDEST_MODULE_LOCATION[0]=/updates/dkms\n",
}
KMOD = "/usr/bin/kmod"
# The options of the real one that the lab knows, and the first branch that has each.
OPTIONS = dict.fromkeys(
    (
        *("--silent", "--tmpdir", "--dkms", "--no-kernel-modules", "-m"),
        *("--module-signing-secret-key", "--module-signing-public-key"),
    ),
    0,
) | {"--kernel-module-type": 555}


def main(argv: list[str]) -> str | None:
    version, *flags = argv
    options = dict(flag.partition("=")[::2] for flag in flags)
    is_whole = "--no-kernel-modules" not in options
    has_tools = bool(shutil.which("cc") and shutil.which("dkms"))
    in_use = is_whole and bool(card.contexts())
    if why := refusal(Path("/"), os.uname().release, version, options, has_tools, in_use):
        return f"ERROR: {why}"
    if is_whole:
        driver.unload()
    install(Path("/"), version, flavour_of(options) if is_whole else None)
    if "--dkms" in options:
        _register(version)
    return None


def flavour_of(options: dict[str, str]) -> str:
    return "open" if "-m" in options else options.get("--kernel-module-type", "proprietary")


def refusal(
    root: Path, kernel: str, version: str, options: dict[str, str], has_tools: bool, in_use: bool
) -> str | None:
    """Why the real one gives up, in the order in which it looks. It has changed no file by then."""
    branch = int(version.partition(".")[0])
    if unknown := [it for it in options if OPTIONS.get(it, branch + 1) > branch]:
        return f"Invalid commandline: unrecognized option {unknown[0]}"
    if "--silent" not in options:
        return "the lab's installer has no dialogs"
    if "--no-kernel-modules" in options:
        return None
    key, certificate = (
        options.get(f"--module-signing-{it}-key", "/") for it in ("secret", "public")
    )
    is_signed = (root / key[1:]).is_file() and firmware.is_enrolled(root, certificate)
    reasons = {
        "An NVIDIA kernel module 'nvidia' appears to be already loaded, and is in use.": in_use,
        "The Nouveau kernel driver is currently in use.": (root / "sys/module/nouveau").exists(),
        "Unable to find the development tool `cc` or `dkms` in your path.": not has_tools,
        "Unable to find the kernel source tree.": not (
            root / f"lib/modules/{kernel}/build"
        ).exists(),
        "Unable to load the kernel module 'nvidia.ko': No such device": (
            root / "sys/module/nova_core"
        ).exists(),
        "Unable to load the kernel module 'nvidia.ko': Key was rejected by service": (
            firmware.has_secure_boot(root) and not is_signed
        ),
    }
    return next((words for words, holds in reasons.items() if holds), None)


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
        path.unlink(missing_ok=True)
    (root / driver.module_file().relative_to("/")).unlink(missing_ok=True)


def persistenced(_argv: list[str]) -> None:
    """It holds the card open, from a daemon."""
    if os.fork() == 0:
        os.execvp("sleep", ["nvidia-persistenced", "infinity"])


def modinfo(argv: list[str]) -> str | None:
    module = driver.module_file(argv[argv.index("-k") + 1] if "-k" in argv else None)
    if argv[-1] != "nvidia" or not module.exists():
        if Path(KMOD).exists():
            os.execv(KMOD, ["modinfo", *argv])
        return f"modinfo: ERROR: Module {argv[-1]} not found."
    sys.stdout.write(module.read_text())
    return None


def _register(version: str) -> None:
    """Give the real DKMS a module of four lines, which it builds for a kernel that has real headers."""
    (folder := Path(f"/usr/src/nvidia-{version}")).mkdir(exist_ok=True)
    for name, text in SOURCE.items():
        (folder / name).write_text(text.replace("@VERSION@", version))
    subprocess.run(["dkms", "add", f"nvidia/{version}"], check=False)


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
