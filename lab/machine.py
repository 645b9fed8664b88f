"""Booting and halting the lab's machine, from outside it."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from lab import layout, prerequisites
from lab.shell import LabError, run


def is_up() -> bool:
    return bool(_supervisors())


def boot() -> None:
    """Start the supervisor in namespaces of its own, and return when both hosts have booted."""
    halt()  # a supervisor that was killed leaves its machine behind
    _write_ssh_files()
    with ExitStack() as stack:
        listeners = [stack.enter_context(_listen(port)).fileno() for port in layout.RELAYS]
        _cgroup().mkdir()
        supervisor = [sys.executable, "-m", "lab.supervisor", *map(str, listeners)]
        subprocess.Popen(
            ["unshare", "--mount", "--net", *supervisor],
            cwd=layout.CHECKOUT,
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(layout.CONSOLE_LOG.open("wb")),
            stderr=subprocess.STDOUT,
            pass_fds=listeners,
            start_new_session=True,
        )
    wait_for("pve")
    if layout.GUEST_CONFIG.exists():
        wait_for("lxc1004")


def wait_for(host: str) -> None:
    def booted() -> bool:
        with suppress(LabError):
            return ssh(host, "systemctl is-system-running --wait || :").strip() in (
                "running",
                "degraded",
            )
        return False

    if not _eventually(booted, 90):
        raise LabError(f"{host} did not boot within 90 s\n  Read {layout.CONSOLE_LOG}.")


def halt(*, orderly: bool = True) -> None:
    """Power off, then remove whatever is left. The mounts end with their namespace."""
    if orderly:
        for pid in _supervisors():
            os.kill(pid, signal.SIGTERM)
        _eventually(lambda: not is_up(), 40)
    _kill(_cgroup())


def kill_numbered_labs() -> None:
    """End the labs that a test run has left behind because it was killed."""
    for cgroup in _cgroup().parent.glob(f"{layout.FIRST_CGROUP}-*"):
        _kill(cgroup)


def _kill(cgroup: Path) -> None:
    def emptied() -> bool:
        for pid in _members(*cgroup.rglob("cgroup.procs")):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for folder, _, _ in os.walk(cgroup, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
        return not cgroup.exists()

    if not _eventually(emptied, 20):
        raise LabError(f"processes in {cgroup} outlived SIGKILL")


def ssh(host: str, command: str, stdin: str = "") -> str:
    return run("ssh", "-F", layout.SSH_CONFIG, host, command, stdin=stdin.encode(), timeout=300)


def on_its_network() -> list[str]:
    """The words that run a program of this machine on the lab's network, which leads nowhere else."""
    return ["nsenter", f"--net=/proc/{_supervisors()[0]}/ns/net"]


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=128)
    except OSError as error:
        raise LabError(
            f"cannot listen on 127.0.0.1:{port}: {error.strerror}\n"
            "  If another checkout's lab is up, run ./inv lab.down there."
        ) from None


def _write_ssh_files() -> None:
    roots = {"pve": layout.LIVE, "lxc1004": layout.LIVE / layout.GUEST_ROOT}
    config, known = "", ""
    for host, port in layout.SSH_PORTS.items():
        for file in roots[host].glob(
            "etc/ssh/ssh_host_ed25519_key.pub"
        ):  # a bare host has no guest
            known += f"[127.0.0.1]:{port} {' '.join(file.read_text().split()[:2])}\n"
        config += f"Host {host}\n  HostName 127.0.0.1\n  Port {port}\n"
    layout.KNOWN_HOSTS.write_text(known)
    layout.SSH_CONFIG.write_text(
        f"{config}Host {' '.join(layout.SSH_PORTS)}\n"
        "  User root\n"
        f'  IdentityFile "{layout.SSH_KEY}"\n'
        f'  UserKnownHostsFile "{layout.KNOWN_HOSTS}"\n'
        "  IdentitiesOnly yes\n"
        "  UpdateHostKeys no\n"
        "  ConnectTimeout 10\n"
        "  KexAlgorithms curve25519-sha256\n"  # the default doubles the time of a login
    )


def _cgroup() -> Path:
    """The cgroup that holds every process of the lab, and nothing else."""
    if not (root := prerequisites.cgroup_root()):
        raise LabError("the lab needs cgroup v2, and this machine has not mounted it")
    return root / layout.CGROUP


def _supervisors() -> list[int]:
    return _members(_cgroup() / "outside/cgroup.procs")


def _members(*lists: Path) -> list[int]:
    pids: list[int] = []
    for path in lists:
        with suppress(OSError):
            pids += map(int, path.read_text().split())
    return pids


def _eventually(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
