"""The host's kernel, cores and memory."""

import os
import re
from pathlib import Path


def kernel_release() -> str:
    return os.uname().release


def cores() -> int:
    """Return how many cores this process may run on."""
    return len(os.sched_getaffinity(0))


def memory() -> dict[str, int]:
    """Return the fields of /proc/meminfo, in bytes."""
    fields = re.findall(r"^(\w+):\s+(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return {name: int(kib) * 1024 for name, kib in fields}
