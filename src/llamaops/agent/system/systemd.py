"""Reading the state of systemd and its units, and rebooting."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from .. import clock
from ..clock import polling
from ..errors import refusal
from ..progress import Reminder
from .commands import ANY_STATUS, assignments, run

UNITS = Path("/etc/systemd/system")


@dataclass(frozen=True)
class UnitState:
    name: str
    enabled: bool
    active: str  # active, activating, failed, inactive, ...
    sub: str  # running, exited, waiting, ...
    stale: bool  # its file has changed since systemd read it


def unit_state(name: str) -> UnitState:
    return unit_states([name])[name]


def unit_states(names: Collection[str]) -> dict[str, UnitState]:
    """Read several units with one `systemctl show`, which gives a paragraph for each, in order."""
    properties = "--property=UnitFileState,ActiveState,SubState,NeedDaemonReload"
    paragraphs = (
        run("systemctl", "show", properties, "--", *names).out.split("\n\n") if names else []
    )
    return {name: _parsed(name, text) for name, text in zip(names, paragraphs, strict=True)}


def _parsed(name: str, paragraph: str) -> UnitState:
    shown = assignments(paragraph.splitlines())
    return UnitState(
        name,
        enabled=shown.get("UnitFileState") == "enabled",
        active=shown["ActiveState"],
        sub=shown["SubState"],
        stale=shown["NeedDaemonReload"] == "yes",
    )


def last_log_lines(name: str, lines: int = 1) -> list[str]:
    """Return the last lines that a unit's own processes logged in its latest run."""
    run_id = run("systemctl", "show", "--value", "--property=InvocationID", name).out.strip()
    match = f"_SYSTEMD_INVOCATION_ID={run_id}"
    return run("journalctl", "--quiet", "--output=cat", f"--lines={lines}", match).out.splitlines()


def wait_for_boot() -> None:
    remind = Reminder("waiting")
    for _ in polling(600, 0.2):
        state = run("systemctl", "is-system-running", accept=ANY_STATUS).out.strip()
        if state in ("running", "degraded", "maintenance"):
            return
        remind("for the boot to finish")


def check_calendar(expression: str, key: str) -> None:
    if run("systemd-analyze", "calendar", "--", expression, accept=ANY_STATUS).status:
        hint = "Give one such as daily or Sun 04:00. `man systemd.time` describes them."
        raise refusal(key, f"{expression} is not a calendar expression of systemd", hint)


def reboot() -> None:
    """Reboot a moment from now, so that the reply to this call still gets out."""
    soon = ("--on-active=0.5", "--timer-property=AccuracySec=100ms")
    run("systemd-run", "--quiet", *soon, "systemctl", "reboot")


def in_container() -> bool:
    """Return whether this is a container. systemd creates this file when it starts in one."""
    return Path("/run/systemd/container").exists()


def is_stopping() -> bool:
    return run("systemctl", "is-system-running", accept=ANY_STATUS).out.strip() == "stopping"


def is_stopped(name: str) -> bool:
    """Return whether a unit was told to stop. One that failed or does not exist was not."""
    properties = "--property=LoadState,ActiveState"
    shown = run("systemctl", "show", properties, "--", name).out.split()
    inactive = "ActiveState=inactive" in shown or "ActiveState=deactivating" in shown
    return "LoadState=loaded" in shown and inactive


def since_boot() -> float:
    """Return the seconds since systemd started.

    A guest's monotonic clock counts from its host's boot.
    """
    started = run("systemctl", "show", "--value", "--property=UserspaceTimestampMonotonic").out
    return clock.monotonic() - int(started) / 1e6
