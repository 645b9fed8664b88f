"""The types of a check and of its result."""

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
Severity = Literal["broken", "reboot", "advice"]  # `reboot`: it works now, but a boot will break it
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
    fix: str | None = None  # set only if the check found a problem
    verdict: VerdictName = "unknown"  # the server's verdict if this check fails
    severity: Severity = "broken"
    where: Where = "operator"  # where to run the fix


@dataclass(frozen=True)
class Check:
    name: str
    layer: Layer
    run: Callable[[CheckContext], CheckResult]
    # `boot` checks are run by both `validate-reboot` and `doctor`. So are `advisory` ones, but
    # `doctor` reports those only as advice. `extra` ones are run by `doctor` alone.
    role: Literal["boot", "advisory", "extra"] = "boot"
    predicts_reboot: bool = (
        False  # it can find what a reboot will break, even if a lower layer is broken
    )


def unit(name: str, fix: str = DEPLOY, if_inactive: VerdictName = "unknown") -> CheckResult:
    state = unit_state(name)
    if not state.enabled:
        return CheckResult(f"{name} does not start at boot", fix, severity="reboot")
    if state.active != "active":
        return CheckResult(
            f"{name} is {state.active}", f"Read `journalctl -b -u {name}`. {fix}", if_inactive
        )
    return CheckResult(f"{name} is active")
