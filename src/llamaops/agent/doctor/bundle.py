"""The files of a support archive. Each is made from what is known to hold no secret and no prompt."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..check import CheckContext
from ..errors import Failure
from ..gpu.kinds import gpu_of
from ..profile import dotenv
from ..proxmox import config
from ..stack import project, safe_text, server
from ..state import history, releases, settings, store
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text
from ..system.redact import redact
from ..watchdog import logfile

# Notes, environment lines and hooks are where operators keep passwords.
_CONTAINER_LINE = re.compile(
    r"\[[\w-]+\]$|(arch|cores|cpulimit|dev\d+|features|memory|mp\d+|onboot|ostype|rootfs|startup|swap"
    r"|unprivileged|lxc\.(apparmor|cap|cgroup2?|idmap|mount|prlimit)[\w.]*) *[:=]"
)


def host_files(context: CheckContext) -> dict[str, str]:
    drivers = {card.bound_to for card in gpu_of(context).pci_cards() if card.bound_to}
    about_cards = re.compile("|".join([*drivers, context.gpu, "drm", "Xid", "NVRM", "nouveau"]))
    container = (read_text(config.path(context.vmid)) or "").splitlines()
    return _gpu_files(context) | {
        "pveversion.txt": _output("pveversion", "--verbose"),
        "container.conf": _text(filter(_CONTAINER_LINE.match, container)),
        "dkms.txt": _output("dkms", "status"),
        "dmesg.txt": _text(filter(about_cards.search, _output("dmesg").splitlines())),
        "kernels.txt": _output("ls", "/boot", "/lib/modules"),
        "journal.txt": _journal("*-modprobe-ensure.service", "pve-guests"),
    }


def node_files(context: CheckContext) -> dict[str, str]:
    files = _gpu_files(context) | {
        "os-release.txt": read_text(Path("/etc/os-release")) or "",
        "docker.txt": _output("docker", "version"),
        "journal.txt": _journal("llama-*", "docker"),
        "watchdog.log": _own_log(filter(logfile.is_ours, logfile.last_lines(500))),
        "history.jsonl": _own_log((read_text(history.FILE) or "").splitlines()),
    }
    node = store.load(settings.SETTINGS, settings.NodeSettings)
    if node and releases.current():
        values = dotenv.values(read_text(node.env_file) or "")
        files["profile.env"] = dotenv.dumps(safe_text.profile(values))
        with suppress(Failure):  # a finding says what is wrong
            files["compose.json"] = json.dumps(project.shown(node), indent=1)
    with suppress(Failure):
        if container := server.inspect():
            files["server.log"] = _text(container.safe_lines(500))
    return files


def _own_log(lines: Iterable[str]) -> str:
    """Version 0.1 quoted the operator's restart command, and lines of the server's log."""
    return _text(redact(re.sub(r"(with `|got exception).*", r"\1***", line)) for line in lines)


def _gpu_files(context: CheckContext) -> dict[str, str]:
    return gpu_of(context).report() | {"nodes.txt": _output("ls", "-ld", "/dev", *context.devices)}


def _journal(*units: str) -> str:
    """Return what systemd says of these units, and not what their programs print."""
    chosen = (f"--unit={unit}" for unit in units)
    return _output("journalctl", "--boot", "--lines=300", "--identifier=systemd", *chosen)


def _output(*argv: str) -> str:
    return _text(run(*argv, timeout=30, accept=ANY_STATUS).tail(5000))


def _text(lines: Iterable[str]) -> str:
    return "\n".join(lines)
