"""A lab with a server on it, and a client of that server."""

import http.client
import json
import subprocess
import sys
import urllib.request
from pathlib import Path

from lab import control, layout

INVENTORY = layout.CHECKOUT / "inventory/lab.yml"


def deploy_afresh(inventory: Path = INVENTORY) -> None:
    control.reset()
    inv("deploy", inventory=inventory)


def inv(*words: str, inventory: Path = INVENTORY) -> str:
    argv = [sys.executable, "-m", "invoke", *words, "--inventory", str(inventory)]
    return subprocess.check_output(argv, cwd=layout.CHECKOUT, text=True)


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
