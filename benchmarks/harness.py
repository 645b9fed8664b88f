"""A lab with a server on it, and a client of that server."""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import control, layout

INVENTORY = layout.CHECKOUT / "inventory/lab.yml"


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
    argv = [sys.executable, "-m", "invoke", *words, "--inventory", str(inventory)]
    return subprocess.run(
        argv, cwd=layout.CHECKOUT, text=True, capture_output=True, check=True
    ).stdout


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
