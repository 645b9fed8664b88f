"""A container, seen from its host. Reads use LXC's tools, which start far faster than `pct`."""

import re

from .. import clock
from ..check import USABLE
from ..errors import Problem
from ..gpu import kinds
from ..progress import Reminder
from ..system import processes
from ..system.commands import ANY_STATUS, run

NETWORK_TIMEOUT = 60  # seconds; a switch port can take 30 to begin forwarding


def init_pid(vmid: int) -> int | None:
    """Return the ID of the container's first process, or None if it is not running."""
    pid = run("lxc-info", f"--name={vmid}", "--pid", "--no-humanize", accept=(0, 1)).out.strip()
    return int(pid) if pid.isdigit() else None


def device_states(vmid: int, paths: tuple[str, ...]) -> dict[str, str]:
    """For each device file, return `usable` or what is wrong with it inside the running container."""
    root = f"/proc/{init_pid(vmid)}/root"
    states = {device.path: device.state(root) for device in kinds.devices(paths)}
    if not states:
        return {}
    # access(2) consults the device cgroup without opening the card.
    find = ("find", *paths, "-maxdepth", "0", "-readable", "-writable")
    allowed = _output(vmid, *find).split()
    return {
        path: "blocked" if state == USABLE and path not in allowed else state
        for path, state in states.items()
    }


def pids(vmid: int) -> tuple[int, ...]:
    """List a container's processes, by the host's numbering."""
    first = init_pid(vmid)
    return processes.descendants_of(first).pids if first else ()


def runs(vmid: int, program: str) -> bool:
    """Return whether a process of that name runs in the container, even inside Docker."""
    return bool(set(pids(vmid)) & set(processes.named(program).pids))


def host_keys(vmid: int) -> list[str]:
    """Read the container's SSH host keys from inside it, so that its links cannot lead to host files."""
    keys = _output(vmid, "sh", "-c", "cat /etc/ssh/ssh_host_*_key.pub")
    return re.findall(r"^[\w@.-]+ [A-Za-z0-9+/=]+(?= |$)", keys, re.MULTILINE)


def groups(vmid: int, names: set[str]) -> dict[str, int]:
    """Return the IDs that these groups have in a running container."""
    found = re.findall(r"^([^:]+):[^:]*:(\d+):", _output(vmid, "cat", "/etc/group"), re.MULTILINE)
    return {name: int(number) for name, number in found if name in names}


def network_trouble(vmid: int) -> Problem | None:
    """Say why a running container cannot download anything, if its network shows that."""
    place = f"container {vmid}"
    if '"local"' not in _output(vmid, "ip", "-json", "-4", "address", "show", "scope", "global"):
        hint = "Check that its bridge and VLAN have a DHCP server, or give it a fixed address."
        return Problem(place, "has no IPv4 address", hint)
    sources = _output(vmid, "apt-get", "indextargets", "--no-release-info", "--format=$(SITE)")
    names = re.findall(r"https?://(?:\S*@)?([\w.-]+)", sources)
    if names and not _output(vmid, "getent", "hosts", names[0]):
        hint = f"Check its gateway, and run `pct set {vmid} --nameserver ADDRESS` and `pct reboot {vmid}`."
        return Problem(place, "cannot look up names", hint)
    return None


def await_network(vmid: int) -> None:
    """Give a new container time to get its network. If it has none, a download will say so."""
    remind = Reminder("waiting")
    for _ in clock.polling(NETWORK_TIMEOUT, 1):
        if not (trouble := network_trouble(vmid)):
            return
        remind(f"for the network: {trouble.place} {trouble.cause}")


def shut_down(vmid: int) -> None:
    _output(vmid, "systemctl", "is-system-running", "--wait")  # systemd misses a very early request
    run("pct", "shutdown", str(vmid), timeout=300)


def start_or_restart(vmid: int) -> None:
    run("pct", "start" if init_pid(vmid) is None else "reboot", str(vmid), timeout=300)


def _output(vmid: int, *argv: str) -> str:
    return run("lxc-attach", f"--name={vmid}", "--", *argv, accept=ANY_STATUS).out
