"""Secrets, from the environment variable or the command that the inventory names."""

import functools
import os
import re
import subprocess
import threading
from pathlib import Path

from llamaops.agent.errors import refusal
from llamaops.agent.state.settings import Secrets
from llamaops.agent.system.urls import is_url
from llamaops.config.inventory import Host

_asking = threading.Lock()


def for_node(node: Host) -> Secrets:
    webhook, heartbeat = (_url(node, f"watchdog_{use}_url") for use in ("webhook", "heartbeat"))
    return Secrets(_secret(node, "llama_api_key"), webhook, heartbeat)


def hub_token(node: Host | None) -> str:
    usual = os.environ.get("HF_TOKEN", "").strip()
    own = node and _secret(node, "llama_hf_token")
    return own or (usual and _checked(usual, "the variable HF_TOKEN", ""))


def _url(node: Host, name: str) -> str:
    """Read a secret address. It often holds a token, so no message repeats it."""
    url = _secret(node, name) or getattr(node.settings, name) or ""
    if url and not is_url(url):
        keys = (key for key in (f"{name}_command", f"{name}_env", name) if node.written.get(key))
        cause = f"{name} is not an http or https address"
        raise refusal(node.written.where(next(keys)), cause, "Give the whole address, in ASCII.")
    return url


def _secret(node: Host, name: str) -> str:
    variable = getattr(node.settings, f"{name}_env")
    command = getattr(node.settings, f"{name}_command")
    if command:
        place = node.written.where(f"{name}_command")
        with _asking:
            value, trouble = _printed_by(command, node.folder.inventory)
        if trouble:
            raise refusal(place, trouble, "Fix the command.")
        source = "the command's output"
    elif variable:
        place = node.written.where(f"{name}_env")
        value, source = os.environ.get(variable, "").strip(), f"the variable {variable}"
    else:
        return ""
    return _checked(value, source, place)


def _checked(value: str, source: str, place: str) -> str:
    if not value:
        raise refusal(
            place, f"{source} is empty or not set", "Provide the secret, and run this again."
        )
    if not re.fullmatch(r"[!#-~]+", value):  # it goes in an HTTP header, and a CSV list
        raise refusal(
            place,
            f"{source} holds a space, a double quote or a character that is not ASCII",
            "Use another secret.",
        )
    return value


@functools.cache  # a fleet asks once
def _printed_by(command: tuple[str, ...], folder: Path) -> tuple[str, str]:
    """Run a command. Return its first line, as `pass` prints a secret, and any error."""
    try:  # the command keeps the terminal, so that it can ask for a passphrase
        ran = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        why = getattr(error, "strerror", "it did not end within two minutes")
        return "", f"cannot run {command[0]}: {why}"
    if ran.returncode:
        return "", f"{command[0]} exited {ran.returncode}"
    return ran.stdout.decode(errors="replace").partition("\n")[0].strip(), ""
