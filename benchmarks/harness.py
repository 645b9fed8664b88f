"""A lab with a server on it, and a client of that server."""

import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lab import control, layout

INVENTORY = layout.CHECKOUT / "inventory/lab.yml"
INV: list[str | Path] = [Path(sys.executable).with_name("inv")]


def deploy_afresh(inventory: Path = INVENTORY) -> None:
    control.reset()
    inv("deploy", inventory=inventory)


@contextmanager
def on_defaults(probe_after_traffic: bool | None = None) -> Iterator[Path]:
    """The lab's inventory without its short intervals."""
    shortened = re.compile(r"^ *(llama_stall_seconds|watchdog_\w*interval):.*\n", re.MULTILINE)
    with tempfile.NamedTemporaryFile("w", dir=INVENTORY.parent, suffix=".yml") as file:
        file.write(shortened.sub("", INVENTORY.read_text()))
        file.write(f"      watchdog_probe_after_traffic: {json.dumps(probe_after_traffic)}\n")
        file.flush()
        yield Path(file.name)


def watchdog_entries() -> list[dict[str, str]]:
    entries = json.loads(inv("history", "--json", "--last", "999"))["history"]
    return [entry for entry in entries if entry["who"] == "watchdog"]


def inv(*words: str, inventory: Path = INVENTORY) -> str:
    argv = [*INV, *words, "--inventory", str(inventory)]
    return subprocess.run(
        argv, cwd=layout.CHECKOUT, text=True, capture_output=True, check=True
    ).stdout


@dataclass
class Command:
    argv: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    output: str = ""  # of its last run

    def run(self) -> float:
        env = {**os.environ, **self.env, "PYTHONDONTWRITEBYTECODE": ""}
        started = time.monotonic()
        ran = subprocess.run(
            self.argv,
            cwd=layout.CHECKOUT,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        seconds, self.output = time.monotonic() - started, ran.stdout + ran.stderr
        if ran.returncode:
            raise SystemExit(f"{self.argv[0]} exited {ran.returncode}:\n{self.output}")
        return seconds


def race(
    commands: Sequence[Command], rounds: int, check: Callable[[str], object] = str
) -> list[float]:
    """Each one's median, after a round that warms up. `check` is given every output.

    They take turns, so that a drift in the machine's speed falls on all alike.
    """
    seconds: list[list[float]] = [[] for _ in commands]
    for _ in range(1 + rounds):
        for command, taken in zip(commands, seconds, strict=True):
            taken.append(command.run())
            check(command.output)
    return [statistics.median(taken[1:]) for taken in seconds]


def chat(prompt: str, tokens: int, timeout: float = 60) -> str | None:
    """The model's answer; None if the request fails."""
    url = f"http://127.0.0.1:{layout.SERVER_PORT}/v1/chat/completions"
    body = {
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": tokens,
        "temperature": 0,
    }
    try:
        with urllib.request.urlopen(url, json.dumps(body).encode(), timeout) as reply:
            return str(json.load(reply)["choices"][0]["message"]["content"])
    except (OSError, http.client.HTTPException):
        return None
