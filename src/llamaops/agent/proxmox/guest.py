"""A container, seen from its host. Reads use LXC's tools, which start far faster than `pct`."""

import re

from ..gpu.nvidia import devices
from ..system import processes
from ..system.commands import ANY_STATUS, run


def init_pid(vmid: int) -> int | None:
    """Return the ID of the container's first process, or None if it is not running."""
    pid = run("lxc-info", f"--name={vmid}", "--pid", "--no-humanize", accept=(0, 1)).out.strip()
    return int(pid) if pid.isdigit() else None


def device_states(vmid: int, paths: tuple[str, ...]) -> dict[str, str]:
    """For each device file, return `usable` or what is wrong with it inside the running container."""
    root = f"/proc/{init_pid(vmid)}/root"
    states = {device.path: device.state(root) for device in devices.on_this_host(paths)}
    # access(2) consults the device cgroup without opening the card.
    find = ("find", *paths, "-maxdepth", "0", "-readable", "-writable")
    allowed = run("lxc-attach", f"--name={vmid}", "--", *find, accept=ANY_STATUS).out.split()
    return {
        path: "blocked" if state == devices.USABLE and path not in allowed else state
        for path, state in states.items()
    }


def runs(vmid: int, program: str) -> bool:
    """Say whether a process of that name runs in the container, even inside Docker."""
    first = init_pid(vmid)
    return first is not None and bool(
        set(processes.descendants_of(first).pids) & set(processes.named(program).pids)
    )


def host_keys(vmid: int) -> list[str]:
    """Read the container's SSH host keys from inside it, so that its links cannot lead to host files."""
    ran = run(
        "lxc-attach",
        f"--name={vmid}",
        "--",
        "sh",
        "-c",
        "cat /etc/ssh/ssh_host_*_key.pub",
        accept=ANY_STATUS,
    )
    return re.findall(r"^[\w@.-]+ [A-Za-z0-9+/=]+(?= |$)", ran.out, re.MULTILINE)


def start_or_restart(vmid: int) -> None:
    run("pct", "start" if init_pid(vmid) is None else "reboot", str(vmid), timeout=300)
