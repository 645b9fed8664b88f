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
from pathlib import Path

from lab import control, layout

INVENTORY = layout.CHECKOUT / "inventory/lab.yml"
INV: list[str | Path] = [Path(sys.executable).with_name("inv")]


def deploy_afresh(inventory: Path = INVENTORY) -> None:
    control.reset()
    inv("deploy", inventory=inventory)


@contextmanager
def on_defaults() -> Iterator[Path]:
    """The lab's inventory without its short intervals."""
    shortened = re.compile(r"^ *(llama_stall_seconds|watchdog_\w*interval):.*\n", re.MULTILINE)
    with tempfile.NamedTemporaryFile("w", dir=INVENTORY.parent, suffix=".yml") as file:
        file.write(shortened.sub("", INVENTORY.read_text()))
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


def timed(
    argv: Sequence[str | Path],
    rounds: int,
    env: Mapping[str, str] = os.environ,
    check: Callable[[str], object] = str,
) -> float:
    """The median of so many runs, after one that warms up. `check` is given each one's output."""
    env, seconds = {**env, "PYTHONDONTWRITEBYTECODE": ""}, []
    for _ in range(1 + rounds):
        started = time.monotonic()
        ran = subprocess.run(
            argv,
            cwd=layout.CHECKOUT,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        seconds.append(time.monotonic() - started)
        if ran.returncode:
            raise SystemExit(f"{argv[0]} exited {ran.returncode}:\n{ran.stdout}{ran.stderr}")
        check(ran.stdout + ran.stderr)
    return statistics.median(seconds[1:])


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
