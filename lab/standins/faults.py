"""`lab-fault NAME [MODEL]`: harms the real server, or the real device nodes."""

import ctypes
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

from . import card, driver

SLOW_BOOT_ARMED = Path("/var/lib/lab-slow-boot")
HUB = Path("/srv/hub")  # its *_norm.weight files hold the bytes of each model's last layer norm
OLDER_LIBRARIES = "580.82.09"
PTRACE_SEIZE, PTRACE_INTERRUPT = 0x4206, 0x4207


def main(argv: list[str]) -> None:
    name, *words = argv
    faults = (garbage, wedge, freeze, slow, sluggish, slow_boot, slow_load, crash, cpu_fallback)
    below_docker = (uvm_missing, major_moved, driver_mismatch, gpu_off_bus, late_keys)
    helpers = (hold, throttle, starve)
    known = {function.__name__: function for function in (*faults, *below_docker, *helpers)}
    print(known[name.replace("-", "_")](*words))


def garbage(model: str = "") -> str:
    """Write NaN over the last layer norm in the server's memory, which makes every logit NaN."""
    pid, norms = _server(model), [file.read_bytes() for file in HUB.glob("*_norm.weight")]
    writable = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    spoiled = False
    with Path(f"/proc/{pid}/mem").open("r+b", buffering=0) as memory:
        for start, end in ((int(start, 16), int(end, 16)) for start, end in writable):
            with suppress(OSError):
                region = os.pread(memory.fileno(), end - start, start)
                for norm in norms:
                    if (found := region.find(norm)) >= 0:
                        poison = struct.pack("<f", math.nan) * (len(norm) // 4)
                        os.pwrite(memory.fileno(), poison, start + found)
                        spoiled = True
    if not spoiled:
        sys.exit("the server holds no clean, writable copy of a model of the lab (is it --mmap?)")
    return "the server now answers garbage, until it is restarted"


def freeze(model: str = "") -> str:
    os.kill(_server(model), signal.SIGSTOP)
    return "the server is frozen, until it is killed"


def wedge(model: str = "") -> str:
    pid = _server(model)
    _detach("hold", str(pid))
    for _ in range(100):
        if card.status(pid, "TracerPid"):
            return "the server now hangs behind a healthy /health, until it is restarted"
        time.sleep(0.05)
    sys.exit("this machine does not allow ptrace")


def hold(pid: str) -> str:
    """Stop the main thread alone, which runs the model. The HTTP threads go on."""
    for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
        ctypes.CDLL(None).ptrace(request, int(pid), None, None)
    with suppress(ChildProcessError):
        while os.WIFSTOPPED(os.waitpid(int(pid), 0)[1]):
            pass
    return "the server has ended"


def slow(model: str = "") -> str:
    _detach("throttle", "0.18", str(_server(model)))
    return "the server is now ten times slower, until it is restarted"


def sluggish(model: str = "") -> str:
    _detach("throttle", "0.015", str(_server(model)))
    return "the server is now about half as fast, until it is restarted"


def slow_boot() -> str:
    SLOW_BOOT_ARMED.touch()
    os.sync()
    return "the first server after the next boot will be ten times slower, until it is restarted"


def throttle(stopped: str = "0.18", pid: str = "") -> str:
    """Let a server, or the first that appears, run only now and then, for as long as it lives."""
    server = os.pidfd_open(int(pid or _await_server()))
    with suppress(ProcessLookupError):
        while True:
            _stutter(server, stopped=float(stopped), running=0.015)
    return "the server has ended"


def slow_load() -> str:
    _detach("starve", *map(str, card.contexts()))
    return "the next server to start will load silently, for up to half a minute"


def starve(*earlier: str) -> str:
    """Let a new server run a moment each second, until it has read its model."""
    pid = _await_server(*map(int, earlier))
    server = os.pidfd_open(pid)
    with suppress(OSError):
        for _ in range(30):
            if card.status(pid, "VmRSS") > 150_000:
                break
            _stutter(server, stopped=1, running=0.01)
    return "the model is read"


def crash(model: str = "") -> str:
    os.kill(_server(model), signal.SIGKILL)
    return "the server was killed"


def cpu_fallback(model: str = "") -> str:
    os.kill(card.contexts()[_server(model)], signal.SIGKILL)
    return "the server has lost the card and still answers, until it is restarted"


def uvm_missing() -> str:
    for node in Path("/dev").glob("nvidia-uvm*"):
        node.unlink()
    _restart_guest()
    return "the host has no UVM nodes, and the guest was restarted without them"


def major_moved() -> str:
    major = driver.move_uvm_major()
    _restart_guest()
    return f"UVM's major is {major} from now on, and the guest was restarted with its old config"


def driver_mismatch() -> str:
    driver.install_libraries(OLDER_LIBRARIES)
    return f"the guest's NVIDIA libraries are now {OLDER_LIBRARIES}, unlike the host's module"


def gpu_off_bus() -> str:
    driver.OFF_THE_BUS.touch()
    for server in card.contexts():  # a CUDA error aborts it
        os.kill(server, signal.SIGABRT)
    return "the card has fallen off the bus, until the host reboots"


def late_keys() -> str:
    """As on Proxmox, root's keys are in /etc/pve, and sshd starts before that is mounted."""
    keys, shared = Path("/root/.ssh/authorized_keys"), Path("/etc/pve/priv/authorized_keys")
    shared.parent.mkdir(exist_ok=True)
    shared.write_text(keys.read_text())
    keys.unlink()
    keys.symlink_to(shared)
    delay = Path("/etc/systemd/system/pve-cluster.service.d/late.conf")
    delay.parent.mkdir(exist_ok=True)
    # Counted from a refusal, so that a login meets the delay however slowly the machine runs.
    await_a_refusal = "until journalctl --boot --unit=ssh | grep -q preauth; do sleep 0.5; done"
    delay.write_text(
        "[Unit]\nAfter=ssh.service\n[Service]\n"
        f"ExecStartPre=-timeout 60 sh -c '{await_a_refusal}'\nExecStartPre=sleep 4\n"
    )
    return "at every boot from now on, the host refuses root's first login, and all for 4 s more"


def _server(model: str) -> int:
    """The oldest server on the card, or else one on the CPU."""
    runners = subprocess.run(
        ["pgrep", "-f", "ollama runner|^/opt/llama.cpp/bin/"], capture_output=True
    ).stdout
    if not (servers := list(card.contexts()) or list(map(int, runners.split()))):
        sys.exit("no server is on the card; deploy one first")
    alias = f"\0--alias\0{model}\0" if model else ""
    named = [pid for pid in servers if alias in Path(f"/proc/{pid}/cmdline").read_text()]
    return min(named) if named else sys.exit(f"no model {model} is loaded")


def _await_server(*earlier: int) -> int:
    deadline = time.monotonic() + 600
    while not (servers := card.contexts().keys() - set(earlier)):
        if time.monotonic() > deadline:
            sys.exit("no server came")
        time.sleep(0.01 if earlier else 0.2)
    return min(servers)


def _stutter(server: int, *, stopped: float, running: float) -> None:
    signal.pidfd_send_signal(server, signal.SIGSTOP)
    time.sleep(stopped)
    signal.pidfd_send_signal(server, signal.SIGCONT)
    time.sleep(running)


def _detach(*words: str) -> None:
    subprocess.run(["systemd-run", "--quiet", "--collect", "lab-fault", *words], check=True)


def _restart_guest() -> None:
    subprocess.run(["pct", "reboot", "1004"], capture_output=True)  # can fail with devN entries
