"""What systemd says of a unit."""

import time
from dataclasses import dataclass

from .programs import ANY_STATUS, run
from .progress import Reminder
from .system import polling


@dataclass(frozen=True)
class UnitState:
    name: str
    enabled: bool
    active: str  # active, activating, failed, inactive, ...
    sub: str  # running, exited, waiting, ...
    stale: bool  # its file has changed since systemd read it


def unit_state(name: str) -> UnitState:
    properties = "--property=UnitFileState,ActiveState,SubState,NeedDaemonReload"
    lines = run("systemctl", "show", properties, "--", name).out.splitlines()
    shown = dict(line.partition("=")[::2] for line in lines)
    return UnitState(
        name,
        enabled=shown.get("UnitFileState") == "enabled",
        active=shown["ActiveState"],
        sub=shown["SubState"],
        stale=shown["NeedDaemonReload"] == "yes",
    )


def last_words(name: str, lines: int = 1) -> list[str]:
    """The last lines that a unit's own processes logged in its latest run."""
    run_id = run("systemctl", "show", "--value", "--property=InvocationID", name).out.strip()
    match = f"_SYSTEMD_INVOCATION_ID={run_id}"
    return run("journalctl", "--quiet", "--output=cat", f"--lines={lines}", match).out.splitlines()


def await_boot() -> None:
    remind = Reminder("waiting")
    for _ in polling(600, 0.2):
        state = run("systemctl", "is-system-running", accept=ANY_STATUS).out.strip()
        if state in ("running", "degraded", "maintenance"):
            return
        remind("for the boot to finish")


def reboot() -> None:
    """Reboot a moment from now, so that the reply to this call still gets out."""
    soon = ("--on-active=0.5", "--timer-property=AccuracySec=100ms")
    run("systemd-run", "--quiet", *soon, "systemctl", "reboot")


def in_container() -> bool:
    return run("systemd-detect-virt", "--quiet", "--container", accept=(0, 1)).status == 0


def is_stopping() -> bool:
    return run("systemctl", "is-system-running", accept=ANY_STATUS).out.strip() == "stopping"


def is_stopped(name: str) -> bool:
    """Whether a unit was told to stop, as against one that failed or does not exist."""
    properties = "--property=LoadState,ActiveState"
    shown = run("systemctl", "show", properties, "--", name).out.split()
    inactive = "ActiveState=inactive" in shown or "ActiveState=deactivating" in shown
    return "LoadState=loaded" in shown and inactive


def since_boot() -> float:
    """A guest's monotonic clock is its host's, so its boot is when its init started."""
    started = run("systemctl", "show", "--value", "--property=UserspaceTimestampMonotonic").out
    return time.monotonic() - int(started) / 1e6
