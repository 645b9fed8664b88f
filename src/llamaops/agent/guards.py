"""Whatever else on this node may restart the server. Two guards undo each other's work."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .programs import ANY_STATUS, run
from .settings import AGENT

_SCHEDULES = (
    "etc/systemd/system/*.service",
    "etc/crontab",
    "etc/cron.*/*",
    "var/spool/cron/crontabs/*",
)
_RESTARTS = re.compile(
    r"^[^#\n]*(docker[^\n|;&]*\b(restart|force-recreate)\b|systemctl +restart +(docker|llama))",
    re.MULTILINE,
)
_IMAGES = re.compile(r"autoheal|watchtower")
_LARGEST_SCRIPT = 2**17


def others() -> list[str]:
    """Units and cron files that restart containers, and containers whose job that is."""
    files = sorted(path for pattern in _SCHEDULES for path in Path("/").glob(pattern))
    found = [str(path) for path in files if any(map(_RESTARTS.search, _with_scripts(path)))]
    listed = run("docker", "ps", "--format={{.Names}} {{.Image}}", timeout=10, accept=ANY_STATUS)
    rows = (line.partition(" ") for line in listed.out.splitlines())
    return found + [f"the container {name}" for name, _, image in rows if _IMAGES.search(image)]


def _with_scripts(schedule: Path) -> Iterator[str]:
    text = _small_text(schedule)
    if str(AGENT) not in text:
        yield text
        scripts = (_small_text(Path(path)) for path in re.findall(r"/[\w./-]+", text))
        yield from (script for script in scripts if script.startswith("#!"))


def _small_text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and 0 < path.stat().st_size < _LARGEST_SCRIPT:
            return path.read_text(errors="replace")
    return ""
