"""The files of a support archive. They hold no secrets and no prompts."""

import re
from pathlib import Path

from ..errors import Failure
from ..proxmox import config
from ..stack import server
from ..state import history, releases, settings, store
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text
from ..system.redact import redact
from ..watchdog import logfile


def host_files(vmid: int) -> dict[str, str]:
    lines = (read_text(config.path(vmid)) or "").splitlines()
    # Notes and environment lines are where operators keep passwords.
    kept = (line for line in lines if not line.startswith(("#", "env", "lxc.environment")))
    kernel = (
        line for line in _output("dmesg").splitlines() if re.search("NVRM|nouveau|nvidia", line)
    )
    files = {
        "pveversion.txt": _output("pveversion", "--verbose"),
        "container.conf": "\n".join(kept),
        "dkms.txt": _output("dkms", "status"),
        "dmesg.txt": "\n".join(kernel),
        "kernels.txt": _output("ls", "/boot", "/lib/modules"),
        "journal.txt": _journal("nvidia-modprobe-ensure", "pve-guests"),
    }
    return _redacted(files | _gpu_files(), [])


def node_files() -> dict[str, str]:
    node, kept = store.load(settings.SETTINGS, settings.NodeSettings), settings.secrets()
    secrets = [kept.api_key, kept.webhook, kept.heartbeat]
    files = {
        "os-release.txt": read_text(Path("/etc/os-release")) or "",
        "docker.txt": _output("docker", "version"),
        "journal.txt": _journal("llama-*", "docker"),
        "watchdog.log": "\n".join(logfile.last_lines(500)),
        "history.jsonl": read_text(history.FILE) or "",
    }
    if node and releases.current():  # a hand-built stack's files can hold anything
        files["profile.env"] = read_text(node.env_file) or ""
        files["compose.yaml"] = read_text(node.compose_file) or ""
        secrets += re.findall(r"=['\"]?([^'\"\n]+)", read_text(node.secrets_file) or "")
    try:
        container = server.inspect()
    except Failure:
        container = None
    if container:
        verbose = container.option("-lv", "--log-verbosity") or {"-v", "--verbose"} & set(
            container.args
        )
        files["server.log"] = (
            "left out, because a verbose log can hold prompts"
            if verbose
            else "\n".join(container.last_lines(500))
        )
        secrets.append(container.env.get("LLAMA_API_KEY", ""))
    return _redacted(files | _gpu_files(), secrets)


def _redacted(files: dict[str, str], secrets: list[str]) -> dict[str, str]:
    return {
        name: redact(server.hide_api_keys(text, ",".join(secrets))) for name, text in files.items()
    }


def _gpu_files() -> dict[str, str]:
    nodes = sorted(map(str, Path("/dev").glob("nvidia*")))
    return {
        "nvidia-smi.txt": _output("nvidia-smi"),
        "nodes.txt": _output("ls", "-ld", "/dev", *nodes),
    }


def _journal(*units: str) -> str:
    return _output("journalctl", "--boot", "--lines=300", *(f"--unit={unit}" for unit in units))


def _output(*argv: str) -> str:
    return "\n".join(run(*argv, timeout=30, accept=ANY_STATUS).tail(5000))
