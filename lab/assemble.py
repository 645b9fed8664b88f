"""Turning copies of Debian into a Proxmox host and its guest."""

import os
import shutil
from pathlib import Path

from lab.layout import GUEST_ROOT, RECIPE, SSH_KEY
from lab.shell import run
from lab.standins import driver, installer, programs, templates

# A program, and the function of lab/standins that plays it.
PROGRAMS = {
    "common": {"usr/local/bin/lab-fault": "faults:main", "usr/local/bin/lab-hub": "hub:main"},
    "host": {
        "usr/sbin/pct": "pct:main",
        "usr/bin/pveam": "templates:pveam",
        "usr/sbin/pvesm": "storage:pvesm",
        "usr/bin/mokutil": "firmware:mokutil",
        "usr/bin/pveversion": "pct:pveversion",
        "usr/local/bin/pve-guests": "guests:main",
        "usr/local/sbin/modprobe": "driver:modprobe",
        "usr/local/sbin/modinfo": "installer:modinfo",
        "usr/sbin/update-initramfs": "installer:update_initramfs",
        "usr/local/bin/lab-kernel": "kernel:boot",
    },
    "guest": {
        "app/llama-server": "cuda:entrypoint",
        "app/model-runner": "engines:model_runner",
        "app/local-ai": "engines:local_ai",
        "usr/local/bin/lab-inbox": "inbox:main",
    },
}
TOOLKIT = {
    "usr/bin/nvidia-container-runtime-hook": "cuda:container_hook",
    "usr/bin/nvidia-ctk": "installer:nvidia_ctk",
}
MASKED = {
    "common": (
        # These would change settings of the real kernel.
        "systemd-sysctl.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount "
        "proc-sys-fs-binfmt_misc.mount sys-kernel-debug.mount sys-kernel-tracing.mount "
        "sys-kernel-config.mount fstrim.timer "
        # These would wait for a person or a network.
        "systemd-firstboot.service console-getty.service getty.target "
        "lxc.service lxc-net.service lxc-monitord.service apt-daily.timer apt-daily-upgrade.timer"
    ),
    "host": "docker.service docker.socket containerd.service",
    "guest": "systemd-modules-load.service",
}
# Both systems are made of one Debian. These are the large files that one of them does not need.
UNUSED = {
    "host": ("usr/bin/docker*", "usr/sbin/docker*", "usr/bin/containerd*", "usr/libexec/docker"),
    "guest": (),
}
BLACKLIST = "etc/modprobe.d/blacklist-nouveau.conf"


def assemble(host: Path, debian: Path) -> None:
    guest = host / GUEST_ROOT
    for root, role, name in ((host, "host", "pve"), (guest, "guest", "llama")):
        unpack(debian, root, role)
        templates.give_identity(root, name, SSH_KEY.with_suffix(".pub"))
        installer.install(root, driver.VERSION, "proprietary" if role == "host" else None)
        run("chroot", root, "python3", "-m", "compileall", "-q", "/usr/local/lib/standins")
    (host / f"boot/vmlinuz-{os.uname().release}").touch()
    for path in (host / BLACKLIST, host / driver.INITRAMFS.relative_to("/")):
        path.parent.mkdir(exist_ok=True)
        path.write_text("blacklist nouveau\n")
    add_toolkit(guest, no_cgroups=True)


def unpack(debian: Path, root: Path, role: str) -> None:
    root.mkdir(parents=True)
    unused = [f"--exclude=./{path}" for path in UNUSED[role]]
    run("tar", "--extract", "--numeric-owner", *unused, "--file", debian, "--directory", root)
    for part in ("common", role):
        _add_standins(root, part)
    bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(RECIPE / "standins", root / "usr/local/lib/standins", ignore=bytecode)


def add_toolkit(root: Path, *, no_cgroups: bool) -> None:
    for program, target in TOOLKIT.items():
        programs.write(root / program, target)
    config = root / driver.TOOLKIT_CONFIG.relative_to("/")
    config.parent.mkdir(parents=True, exist_ok=True)
    setting = "no-cgroups = true" if no_cgroups else "#no-cgroups = false"
    config.write_text(f"[nvidia-container-cli]\n{setting}\n")


def _add_standins(root: Path, role: str) -> None:
    files = RECIPE / "files" / role
    run("rsync", "--recursive", "--links", f"{files}/", root)
    for program, target in PROGRAMS[role].items():
        programs.write(root / program, target)
    if units := [unit.name for unit in files.glob("usr/lib/systemd/system/*[!@].service")]:
        run("chroot", root, "systemctl", "enable", *units)
    run("chroot", root, "systemctl", "mask", *MASKED[role].split())
