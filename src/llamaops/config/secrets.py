"""Secrets, from the environment variable or the command that the inventory names."""

import functools
import json
import os
import re
import shlex
import subprocess
import threading
from pathlib import Path, PurePath

from llamaops.agent.errors import refusal
from llamaops.agent.state.settings import Secrets
from llamaops.agent.system.urls import is_url
from llamaops.config.files import shown
from llamaops.config.inventory import Host

_asking = threading.Lock()
_PRINT_NOTES = ("pass", "gopass", "passage")  # an entry's other lines are a login name and the like


def for_node(node: Host) -> Secrets:
    webhook, heartbeat = (_url(node, f"watchdog_{use}_url") for use in ("webhook", "heartbeat"))
    keys = _secret(node, "llama_api_key")
    only_sends_one = node.settings.watchdog_engine  # that server has its own list
    return Secrets(keys.partition(",")[0] if only_sends_one else keys, webhook, heartbeat)


def has_api_key(node: Host) -> bool:
    return bool(node.settings.llama_api_key_env or node.settings.llama_api_key_command)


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


def api_key_in_a_shell(node: Host) -> str:
    """Return what gives the first API key in the operator's shell, so that no line has to show it."""
    given, lines = node.settings, _lines(node, "llama_api_key")[0]
    if given.llama_api_key_env and not given.llama_api_key_command and len(lines) == 1:
        return f"${given.llama_api_key_env}"
    match given.llama_api_key_command:
        case ("cat", file) if lines[:1] == [_secret(node, "llama_api_key").partition(",")[0]]:
            return f"$(head -n 1 {shlex.quote(shown(node.folder.inventory / file))})"
    return "YOUR-KEY"


def _secret(node: Host, name: str) -> str:
    """Read a secret, which is the first line. API keys can be several, and become a comma list."""
    lines, source, place = _lines(node, name)
    if not source:
        return ""
    command = getattr(node.settings, f"{name}_command")
    has_notes = command and PurePath(command[0]).name in _PRINT_NOTES
    if name == "llama_api_key" and not has_notes:
        lines = list(filter(None, (re.sub(r"(^|\s+)#.*", "", line) for line in lines)))
    else:
        lines = lines[:1]
    return ",".join(_checked(line, source, place) for line in lines or [""])


def _lines(node: Host, name: str) -> tuple[list[str], str, str]:
    """Return the lines of a secret's source, words for that source, and where it is named."""
    if command := getattr(node.settings, f"{name}_command"):
        place, source = node.written.where(f"{name}_command"), "the command's output"
        with _asking:
            text, trouble = _printed_by(command, node.folder.inventory)
        if trouble:
            raise refusal(place, trouble, "Fix the command.")
    elif variable := getattr(node.settings, f"{name}_env"):
        place, source = node.written.where(f"{name}_env"), f"the variable {variable}"
        text = os.environ.get(variable, "")
    else:
        return [], "", ""
    return [line.strip() for line in text.strip().splitlines()], source, place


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
    """Run a command. Return its output, and any error."""
    try:  # the command keeps the terminal, so that it can ask for a passphrase
        ran = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        why = getattr(error, "strerror", "it did not end within two minutes")
        return "", f"cannot run {command[0]}: {why}"
    if ran.returncode:
        return "", f"{command[0]} exited {ran.returncode}"
    return ran.stdout.decode(json.detect_encoding(ran.stdout), errors="replace"), ""
