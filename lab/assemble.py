"""Turning two copies of Debian into a Proxmox host and its guest."""

import os
import shutil
import stat
import uuid
from pathlib import Path

from lab.layout import GUEST_ROOT, RECIPE, SSH_KEY
from lab.shell import run
from lab.standins import driver

UNPRIVILEGED_OFFSET = 100_000

# A program, and the function of lab/standins that plays it.
PROGRAMS = {
    "common": {"usr/bin/nvidia-smi": "nvidia_smi:main", "usr/local/bin/lab-fault": "faults:main"},
    "host": {
        "usr/sbin/pct": "pct:main",
        "usr/bin/pveversion": "pct:pveversion",
        "usr/local/bin/pve-guests": "guests:main",
        "usr/sbin/modprobe": "driver:modprobe",
        "usr/bin/nvidia-modprobe": "driver:nvidia_modprobe",
        "usr/local/bin/lab-kernel": "driver:boot",
    },
    "guest": {
        "usr/bin/nvidia-container-runtime-hook": "cuda:container_hook",
        "app/llama-server": "cuda:entrypoint",
        "usr/local/bin/lab-hub": "hub:main",
        "usr/local/bin/lab-inbox": "inbox:main",
        "app/model-runner": "engines:model_runner",
        "app/local-ai": "engines:local_ai",
    },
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


def assemble(host: Path, debian: Path) -> None:
    for root, role, name in ((host, "host", "pve"), (host / GUEST_ROOT, "guest", "llama")):
        root.mkdir(parents=True)
        run("tar", "--extract", "--numeric-owner", "--file", debian, "--directory", root)
        _give_identity(root, name)
        _add_standins(root, "common")
        _add_standins(root, role)
        driver.install_libraries(driver.VERSION, root)
        shutil.copytree(RECIPE / "standins", root / "usr/local/lib/standins", ignore=_bytecode)
        run("chroot", root, "python3", "-m", "compileall", "-q", "/usr/local/lib/standins")


def shift_owners(root: Path, offset: int) -> None:
    """Move every file's owner, as Proxmox does when it unpacks an unprivileged container."""
    for path in (root, *root.rglob("*")):
        before = path.lstat()
        owner, group = (id % UNPRIVILEGED_OFFSET + offset for id in (before.st_uid, before.st_gid))
        os.lchown(path, owner, group)
        if before.st_mode & (stat.S_ISUID | stat.S_ISGID):  # chown has cleared these
            path.chmod(before.st_mode)


def _give_identity(root: Path, name: str) -> None:
    (root / "etc/hostname").write_text(f"{name}\n")
    (root / "etc/hosts").write_text(f"127.0.0.1 localhost {name}\n")
    (root / "etc/resolv.conf").write_text("")
    (root / "etc/machine-id").write_text(f"{uuid.uuid4().hex}\n")
    for key in (root / "etc/ssh").glob("ssh_host_*"):
        key.unlink()
    for kind in ("ed25519", "ecdsa"):
        run("ssh-keygen", "-t", kind, "-N", "", "-f", root / f"etc/ssh/ssh_host_{kind}_key")
    (root / "root/.ssh").mkdir(mode=0o700, exist_ok=True)
    shutil.copy(SSH_KEY.with_suffix(".pub"), root / "root/.ssh/authorized_keys")


def _add_standins(root: Path, role: str) -> None:
    run("rsync", "--recursive", "--links", f"{RECIPE / 'files' / role}/", root)
    for program, target in PROGRAMS[role].items():
        module, function = target.split(":")
        path = root / program
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(
            "#!/usr/bin/python3 -IS\n"
            "import sys\n"
            "sys.path.append('/usr/local/lib')\n"
            f"from standins.{module} import {function}\n"
            f"sys.exit({function}(sys.argv[1:]))\n"
        )
        path.chmod(0o755)
    units = [
        unit.name for unit in (RECIPE / "files" / role).glob("usr/lib/systemd/system/*[!@].service")
    ]
    if units:
        run("chroot", root, "systemctl", "enable", *units)
    run("chroot", root, "systemctl", "mask", *MASKED[role].split())


def _bytecode(_folder: str, _names: list[str]) -> list[str]:
    return ["__pycache__"]
