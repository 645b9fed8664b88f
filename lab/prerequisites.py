"""What the lab needs from the machine it runs on. This uses the standard library alone."""

import os
import platform
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from lab.shell import LabError, run, step

# Each Debian package, and a program or file that shows it is there.
PACKAGES = {
    "ca-certificates": "/etc/ssl/certs/ca-certificates.crt",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
    "gcc": "gcc",  # for the stub under the real nvidia-smi
    "gpg": "gpg",
    "gpg-agent": "gpg-agent",
    "iproute2": "ip",
    "libc6-dev": "/usr/include/stdio.h",
    "mmdebstrap": "mmdebstrap",
    "mount": "mount",
    "openssh-client": "ssh",
    "rsync": "rsync",
    "systemd-container": "systemd-nspawn",
    "zstd": "zstd",
}
# By their bit in /proc/self/status. An ordinary container lacks the first two.
CAPABILITIES = {"CAP_SYS_ADMIN": 21, "CAP_NET_ADMIN": 12, "CAP_SYS_PTRACE": 19, "CAP_MKNOD": 27}
PRIVILEGED = "Run this in a virtual machine, or in a privileged container."


def obstacle() -> str | None:
    """What the lab lacks on this machine, and on a second line what to do. It changes nothing."""
    if not runs_real_programs():
        return "the lab needs Linux on x86-64\n  Run this in a Debian or Ubuntu virtual machine."
    if os.geteuid() != 0:
        return "the lab needs root\n  Run this with sudo, on a machine that you can experiment on."
    if lacking := _lacking_privilege():
        return f"the lab needs {lacking}\n  {PRIVILEGED}"
    if (missing := _missing_packages()) and not shutil.which("apt-get"):
        return f"the lab needs {', '.join(missing)}, and found no apt-get\n  Install them yourself."
    return None


def runs_real_programs() -> bool:
    """Whether the builds of llama.cpp that the lab downloads run here. They need no root."""
    return sys.platform == "linux" and platform.machine() == "x86_64"


def _lacking_privilege() -> str | None:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    held = int(status["CapEff"], 16)
    if lacking := [name for name, bit in CAPABILITIES.items() if not held >> bit & 1]:
        return f"{' and '.join(lacking)}, which this process does not have"
    if Path("/proc/self/uid_map").read_text().split() != ["0", "0", str(2**32 - 1)]:
        return "the machine's own root, and this is the root of a user namespace"
    if not (root := cgroup_root()) or not os.access(root, os.W_OK):
        return "cgroup v2, mounted for writing"
    if not Path("/dev/fuse").is_char_device():
        return "/dev/fuse"
    try:
        run("unshare", "--mount", "--net", "true")
    except (LabError, OSError):
        return "namespaces of its own, and `unshare --mount --net true` fails here"
    return None


def cgroup_root() -> Path | None:
    mounts = map(str.split, Path("/proc/self/mounts").read_text().splitlines())
    return next((Path(where) for _, where, kind, *_ in mounts if kind == "cgroup2"), None)


def install(packages: dict[str, str] = PACKAGES) -> None:
    if not (missing := _missing_packages(packages)):
        return
    with step(f"installing on this machine, with apt-get: {', '.join(missing)}"):
        with suppress(LabError):  # one broken third-party source fails the whole update
            run("apt-get", "update")
        options = ("--yes", "--no-install-recommends")
        run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", *options, *missing)


def _missing_packages(packages: dict[str, str] = PACKAGES) -> list[str]:
    return [
        package
        for package, sign in packages.items()
        if not (shutil.which(sign) or (sign.startswith("/") and Path(sign).exists()))
    ]


if __name__ == "__main__" and (found := obstacle()):  # ./inv asks before it installs anything
    print(f"error: {found}", file=sys.stderr)
    sys.exit(2)
