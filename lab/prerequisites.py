"""What the lab needs from the machine it runs on."""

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
    "gpg": "gpg",
    "gpg-agent": "gpg-agent",
    "iproute2": "ip",
    "mmdebstrap": "mmdebstrap",
    "mount": "mount",
    "openssh-client": "ssh",
    "rsync": "rsync",
    "systemd-container": "systemd-nspawn",
}


def obstacle() -> str | None:
    """Why the lab cannot run here, if it cannot."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return "the lab needs Linux on x86-64"
    if os.geteuid() != 0:
        return "the lab needs root"
    return None


def install() -> None:
    missing = [
        package
        for package, sign in PACKAGES.items()
        if not (shutil.which(sign) or (sign.startswith("/") and Path(sign).exists()))
    ]
    if not missing:
        return
    if not shutil.which("apt-get"):
        raise LabError(f"the lab needs these, and found no apt-get: {', '.join(missing)}")
    with step(f"installing on this machine, with apt-get: {', '.join(missing)}"):
        with suppress(LabError):  # one broken third-party source fails the whole update
            run("apt-get", "update")
        options = ("--yes", "--no-install-recommends")
        run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", *options, *missing)
