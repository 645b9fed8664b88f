"""The host's kernel, cores and memory."""

import os
import re
from pathlib import Path

from .files import read_text


def kernel_release() -> str:
    return os.uname().release


def cores() -> int:
    """Return how many cores this process may run on."""
    return len(os.sched_getaffinity(0))


def physical_cores() -> int:
    """Like `cores`, with the hardware threads of one core counted once."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({read_text(Path(siblings.format(cpu))) or cpu for cpu in os.sched_getaffinity(0)})


def memory() -> dict[str, int]:
    """Return the fields of /proc/meminfo, in bytes."""
    fields = re.findall(r"^(\w+):\s+(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return {name: int(kib) * 1024 for name, kib in fields}


def machine_memory() -> int | None:
    """Return the bytes that the whole machine can still give, even from inside a container.

    There /proc/meminfo knows only the container's own limit. ZFS gives back its cache on demand.
    """
    nodes = Path("/sys/devices/system/node").glob("node*/meminfo")
    spare = r"(?:MemFree|Active\(file\)|Inactive\(file\)|SReclaimable):\s+(\d+) kB"
    if not (kib := [int(it) for node in nodes for it in re.findall(spare, node.read_text())]):
        return None
    statistics = read_text(Path("/proc/spl/kstat/zfs/arcstats")) or ""
    cache = dict(re.findall(r"^(size|c_min) +\d+ +(\d+)", statistics, re.MULTILINE))
    return sum(kib) * 1024 + max(int(cache.get("size", 0)) - int(cache.get("c_min", 0)), 0)
