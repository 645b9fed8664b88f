"""The card as its users see it: whether its nodes open, and who holds them."""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

NODES = ("/dev/nvidiactl", "/dev/nvidia0", "/dev/nvidia-uvm")


def refusal(node: str) -> int | None:
    """The errno that keeps this process from a node, or None if the kernel lets it through."""
    if not Path(node).is_char_device():
        return errno.ENOENT
    try:
        os.close(os.open(node, os.O_RDWR))
    except OSError as error:
        return None if error.errno == errno.ENXIO else error.errno  # allowed, but no driver
    return None


def contexts() -> dict[int, int]:
    """For each server on the card, the child process that holds the nodes for it."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(str(fd.readlink()) == "/dev/nvidia0" for fd in (process / "fd").iterdir()):
                found[status(int(process.name), "PPid")] = int(process.name)
    return found


def status(pid: int, field: str) -> int:
    number = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return int(number[1]) if number else 0
