"""Running tasks the way an operator does."""

import fcntl
import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
import termios
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
SAMPLES = CHECKOUT / "tests/samples"
SHIPPED_PROFILES = ["gemma4-e2b", "gemma4-e4b", "qwen3.5-2b", "qwen3.5-4b", "qwen3.6-mtp"]
_ports = count(20000 + 1000 * int(os.environ.get("LLAMAOPS_LAB", 0)))


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err

    def require(self, code):
        """None allows any exit code."""
        assert "Traceback" not in self.text, self.text
        assert "a bug in llamaops" not in self.text, self.text
        assert code is None or self.code == code, self.text
        return self


def command(words, env):
    # The lab is named outright, so that no test can reach the hosts of an inventory/hosts.yml.
    ours = ("HF_", "LLAMA_", "SSH_AUTH_SOCK")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment = {
        **inherited,
        "LLAMAOPS_INVENTORY": str(CHECKOUT / "inventory/lab.yml"),
        **(env or {}),
    }
    return {
        "args": [Path(sys.executable).with_name("inv"), "-r", CHECKOUT, *map(str, words)],
        "env": environment,
    }


def inv(*words, code=0, env=None, cwd=CHECKOUT):
    """Run a task with no terminal, and require its exit code."""
    done = subprocess.run(
        **command(words, env),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    return Ran(done.returncode, done.stdout, done.stderr).require(code)


def start_inv(*words, env=None):
    return subprocess.Popen(
        **command(words, env),
        cwd=CHECKOUT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job ignores it
        text=True,
    )


def inv_at_terminal(*words, answers, env=None):
    """Run a task on a terminal, typing each answer when its prompt shows."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        **command(words, {"NO_COLOR": "1", **(env or {})}),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # ssh asks at /dev/tty
    )
    os.close(theirs)
    screen, waiting = "", dict(answers)
    while select.select([ours], [], [], 180)[0]:
        try:
            screen += os.read(ours, 4096).decode()
        except OSError:  # the task has ended
            break
        for prompt in [prompt for prompt in waiting if prompt in screen]:
            time.sleep(0.2)  # a password prompt drops what is typed before it turns echo off
            os.write(ours, f"{waiting.pop(prompt)}\n".encode())
    os.close(ours)
    assert not waiting, screen
    return Ran(process.wait(10), screen, "")


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return result


def free_port():
    """Below the ports that the kernel gives to clients, and apart from other workers'."""
    for port in islice(_ports, 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def skip_unless_in_ci(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def seeds(quick, full):
    """The first few seeds are for every run, and the others for `test --full`."""
    return [*range(quick), *(pytest.param(it, marks=pytest.mark.full) for it in range(quick, full))]
