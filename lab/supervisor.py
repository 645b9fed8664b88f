"""Runs the lab's machine, starts it again when it reboots, and relays connections to it.

`machine.boot` starts this in new mount and network namespaces, and hands it sockets that already
listen on the real machine's loopback. They are the only link between the two networks.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from lab import layout, relay

CGROUP = Path("/sys/fs/cgroup") / layout.CGROUP
REBOOTED = 133  # systemd-nspawn's exit status when the machine asks for a reboot
NSPAWN_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1",
    "SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network",
    "SYSTEMD_NSPAWN_LOCK": "0",
    "SYSTEMD_SECCOMP": "0",  # LXC and Docker make calls that nspawn's filter refuses
}


def prepare_namespaces() -> None:
    for command in (
        "umount --recursive --lazy /sys/fs/cgroup",
        "mount -t cgroup2 cgroup2 /sys/fs/cgroup",
        "mount -t tmpfs tmpfs /run",
        "ip link set lo up",
    ):
        subprocess.run(command.split(), check=True)
    join(CGROUP / "outside")


def join(cgroup: Path) -> None:
    cgroup.mkdir(exist_ok=True)
    (cgroup / "cgroup.procs").write_text("0")


async def start_machine(boot: int) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        "systemd-nspawn",
        "--boot",
        f"--directory={layout.LIVE}",
        "--machine=pve",
        f"--network-namespace-path=/proc/{os.getpid()}/ns/net",
        "--register=no",
        "--keep-unit",
        "--capability=all",
        "--drop-capability=CAP_SYS_MODULE,CAP_SYS_TIME",
        "--bind=/dev/fuse",
        "--console=pipe",
        "--resolv-conf=off",
        "--timezone=off",
        "--link-journal=no",
        env=NSPAWN_ENVIRONMENT,
        preexec_fn=lambda: join(CGROUP / f"boot-{boot}"),
    )


async def supervise(listeners: list[socket.socket]) -> None:
    relays = [await relay.serve(listener) for listener in listeners]
    boot, halting = 0, False

    def halt() -> None:
        nonlocal halting
        halting = True
        with suppress(ProcessLookupError):
            machine.terminate()  # nspawn turns this into an orderly power-off

    machine = await start_machine(boot)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, halt)
    while await machine.wait() == REBOOTED and not halting:
        boot += 1
        machine = await start_machine(boot)
    for server in relays:
        server.close()


if __name__ == "__main__":
    prepare_namespaces()
    asyncio.run(supervise([socket.socket(fileno=int(fd)) for fd in sys.argv[1:]]))
