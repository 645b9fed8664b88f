"""`lab-fault NAME`: harms the real server, or the real device nodes."""

import math
import os
import re
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from . import card

SLOW_BOOT_ARMED = Path("/var/lib/lab-slow-boot")
LAST_NORM = Path("/srv/hub/output_norm.weight")  # the bytes of the model's last layer norm


def main(argv: list[str]) -> None:
    faults = {
        "garbage": garbage,
        "slow": slow,
        "slow-boot": slow_boot,
        "crash": crash,
        "cpu-fallback": cpu_fallback,
        "uvm-missing": uvm_missing,
        "throttle": throttle,
    }
    print(faults[argv[0]]())


def garbage() -> str:
    """Write NaN over the last layer norm in the server's memory, which makes every logit NaN."""
    pid, weights = _server(), LAST_NORM.read_bytes()
    writable = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    spoiled = False
    with Path(f"/proc/{pid}/mem").open("r+b", buffering=0) as memory:
        for start, end in ((int(start, 16), int(end, 16)) for start, end in writable):
            with suppress(OSError):
                found = os.pread(memory.fileno(), end - start, start).find(weights)
                if found >= 0:
                    poison = struct.pack("<f", math.nan) * (len(weights) // 4)
                    os.pwrite(memory.fileno(), poison, start + found)
                    spoiled = True
    if not spoiled:
        sys.exit("the server holds no clean, writable copy of the lab's model (is it --mmap?)")
    return "the server now answers garbage, until it is restarted"


def slow() -> str:
    _server()
    subprocess.run(["systemd-run", "--quiet", "--collect", "lab-fault", "throttle"], check=True)
    return "the server is now ten times slower, until it is restarted"


def slow_boot() -> str:
    SLOW_BOOT_ARMED.touch()
    os.sync()
    return "the first server after the next boot will be ten times slower, until it is restarted"


def throttle() -> str:
    """Let the first server that appears run a tenth of the time, for as long as it lives."""
    deadline = time.monotonic() + 600
    while not (servers := card.contexts()):
        if time.monotonic() > deadline:
            return "no server came"
        time.sleep(0.2)
    server = os.pidfd_open(min(servers))
    with suppress(ProcessLookupError):
        while True:
            signal.pidfd_send_signal(server, signal.SIGSTOP)
            time.sleep(0.18)
            signal.pidfd_send_signal(server, signal.SIGCONT)
            time.sleep(0.015)
    return "the server has ended"


def crash() -> str:
    os.kill(_server(), signal.SIGKILL)
    return "the server was killed"


def cpu_fallback() -> str:
    os.kill(card.contexts()[_server()], signal.SIGKILL)
    return "the server has lost the card and still answers, until it is restarted"


def uvm_missing() -> str:
    for node in Path("/dev").glob("nvidia-uvm*"):
        node.unlink()
    subprocess.run(["pct", "reboot", "1004"], capture_output=True)  # fails with devN entries
    return "the host has no UVM nodes, and the guest was restarted without them"


def _server() -> int:
    if not (servers := card.contexts()):
        sys.exit("no server is on the card; deploy one first")
    return min(servers)
