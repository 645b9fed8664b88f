"""A check, and what it finds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..gpu.nvidia import driver
from ..system.systemd import unit_state
from ..verdict import VerdictName

Layer = Literal[
    "card", "module", "host nodes", "container config", "guest nodes", "libraries", "docker",
    "container", "answer", "speed",
]  # fmt: skip
Severity = Literal["broken", "reboot", "advice"]  # `reboot`: it works now, and will not after one
Where = Literal["operator", "host", "node"]
DEPLOY, PROVISION = "Run deploy.", "Run provision."


@dataclass(frozen=True)
class CheckContext:
    vmid: int
    devices: tuple[str, ...]
    next_driver: str | None = None  # the version that the host will load at its next boot

    @cached_property
    def driver_facts(self) -> driver.DriverFacts:
        return driver.facts()


@dataclass(frozen=True)
class CheckResult:
    detail: str
    fix: str | None = None  # only a finding has one
    verdict: VerdictName = "unknown"  # what it makes of the server
    severity: Severity = "broken"
    where: Where = "operator"  # the fix is to be run


@dataclass(frozen=True)
class Check:
    name: str
    layer: Layer
    run: Callable[[CheckContext], CheckResult]
    # `boot` is a link of the boot order, for both commands. `formal` is one that doctor only advises
    # on, and `extra` is doctor's alone.
    role: Literal["boot", "advisory", "extra"] = "boot"
    predicts_reboot: bool = False  # it can find what will break at a reboot, whatever is broken now


def unit(name: str, fix: str = DEPLOY, if_inactive: VerdictName = "unknown") -> CheckResult:
    state = unit_state(name)
    if not state.enabled:
        return CheckResult(f"{name} does not start at boot", fix, severity="reboot")
    if state.active != "active":
        return CheckResult(
            f"{name} is {state.active}", f"Read `journalctl -b -u {name}`. {fix}", if_inactive
        )
    return CheckResult(f"{name} is active")
