"""Secrets, from the environment variable or the command that the inventory names."""

import os
import re
import subprocess

from llamaops.agent.errors import refusal
from llamaops.config.inventory import Host


def api_key(node: Host) -> str:
    settings = node.settings
    return _secret(
        node, "llama_api_key", settings.llama_api_key_env, settings.llama_api_key_command
    )


def hub_token(node: Host) -> str:
    settings = node.settings
    variable = settings.llama_hf_token_env or ("HF_TOKEN" if os.environ.get("HF_TOKEN") else None)
    return _secret(node, "llama_hf_token", variable, settings.llama_hf_token_command)


def _secret(node: Host, name: str, variable: str | None, command: tuple[str, ...]) -> str:
    if command:
        place = node.written.where(f"{name}_command")
        value, source = _printed_by(command, node, place), "the command's output"
    elif variable:
        place = node.written.where(f"{name}_env")
        value, source = os.environ.get(variable, "").strip(), f"the variable {variable}"
    else:
        return ""
    if not value:
        raise refusal(
            place, f"{source} is empty or not set", "Provide the secret, and run this again."
        )
    if not re.fullmatch(r"[!#-~]+", value):  # it goes in an HTTP header, and a CSV list
        raise refusal(
            place,
            f"{source} holds a space, a double quote or more than ASCII",
            "Use another secret.",
        )
    return value


def _printed_by(command: tuple[str, ...], node: Host, place: str) -> str:
    """The first line, as `pass` prints it. The terminal stays the command's, for a passphrase."""
    try:
        ran = subprocess.run(
            command, cwd=node.folder.inventory, stdout=subprocess.PIPE, timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        why = getattr(error, "strerror", "it did not end within two minutes")
        raise refusal(place, f"cannot run {command[0]}: {why}", "Mend the command.") from None
    if ran.returncode:
        raise refusal(place, f"{command[0]} exited {ran.returncode}", "Mend the command.")
    return ran.stdout.decode(errors="replace").partition("\n")[0].strip()
