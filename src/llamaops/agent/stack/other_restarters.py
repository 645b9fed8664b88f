"""Finding whatever else on this node may restart the server. Two watchdogs undo each other's work."""

import re
from contextlib import suppress
from pathlib import Path

from ..state.settings import AGENT
from ..system.commands import ANY_STATUS, run
from ..system.systemd import UNITS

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
_STARTS = re.compile(
    r"^[^#\n]*docker([ -]compose[^\n|;&]*\bup| (container )?start| run .*--name)\b",
    re.MULTILINE,
)
_IMAGES = re.compile(r"autoheal|watchtower")
_MAX_SCRIPT_BYTES = 2**17


def find() -> list[str]:
    """List the units and cron files that restart containers, and containers such as autoheal."""
    found = [str(path) for path in _schedules() if restarts(path)]
    listed = run("docker", "ps", "--format={{.Names}} {{.Image}}", timeout=10, accept=ANY_STATUS)
    rows = (line.partition(" ") for line in listed.out.splitlines())
    return found + [f"the container {name}" for name, _, image in rows if _IMAGES.search(image)]


def restarts(schedule: Path) -> bool:
    return bool(_RESTARTS.search(_with_scripts(_small_text(schedule))))


def restarters_of(names: tuple[str, ...]) -> list[Path]:
    """List the units and cron files that start or restart something with one of these names."""

    def parts(path: Path) -> list[str]:
        return [_small_text(path)] if path.suffix == ".service" else _small_text(path).splitlines()

    return [
        path
        for path in _schedules()
        if any(starts_or_restarts(part, names) for part in parts(path))
    ]


def starts_or_restarts(text: str, names: tuple[str, ...]) -> bool:
    """Return whether a unit, or one line of a cron file, starts or restarts something with these names."""
    text = _with_scripts(text)
    itself = r"(?<![\w-]){}(\.service|/|/[\w.-]+\.(sh|ya?ml))?(?![\w/.-])"  # not a folder inside it
    named = any(re.search(itself.format(re.escape(name)), text) for name in names)
    return named and bool(_RESTARTS.search(text) or _STARTS.search(text))


def describe_stopping(paths: list[str]) -> list[str]:
    """Say what a takeover does to these units and cron files."""
    units = [Path(path).name for path in paths if Path(path).parent == UNITS]
    crons = [path for path in paths if Path(path).parent != UNITS]
    return [
        *([f"disable {', '.join(units)}"] if units else []),
        *(f"comment out the lines that start or restart the server in {cron}" for cron in crons),
    ]


def _schedules() -> list[Path]:
    """List the local units and cron files. Links are skipped, since they lead to a package's units."""
    found = (path for pattern in _SCHEDULES for path in Path("/").glob(pattern))
    return sorted(path for path in found if not path.is_symlink())


def _with_scripts(text: str) -> str:
    """Return the active lines of a unit or cron file, and those of the scripts that they run."""
    if str(AGENT) in text:
        return ""
    text = re.sub(
        r"(?m)^\s*(#|(Description|After|Before|Wants|Requires|PartOf|BindsTo)=).*$", "", text
    )
    scripts = (_small_text(Path(path)) for path in re.findall(r"/[\w./-]+", text))
    return "\n".join([text, *(script for script in scripts if script.startswith("#!"))])


def _small_text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and 0 < path.stat().st_size < _MAX_SCRIPT_BYTES:
            return path.read_text(errors="replace")
    return ""
