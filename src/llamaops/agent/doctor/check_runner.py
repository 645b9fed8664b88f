"""Running checks in order. `doctor`, `validate-reboot` and `provision` all use this."""

from dataclasses import replace
from typing import Literal

from ..system.systemd import wait_for_boot
from . import docker, gpu_host, lxc, stack
from .check import Check, CheckContext, CheckResult

ON_THE_HOST = (*gpu_host.CHECKS, *lxc.CHECKS)
ON_THE_NODE = (*docker.CHECKS, *stack.CHECKS)
BY_NAME = {check.name: check for check in (*ON_THE_HOST, *ON_THE_NODE)}
# strict: stop at the first finding.
# diagnose: go on after advice, and after a broken layer run only the checks of the next mode.
# reboot: report only what would break at the next boot.
Mode = Literal["strict", "diagnose", "reboot"]


def boot_order(checks: tuple[Check, ...]) -> list[str]:
    return [check.name for check in checks if check.role != "extra"]


def run_checks(context: CheckContext, names: list[str], mode: Mode) -> dict[str, CheckResult]:
    wait_for_boot()
    results = {}
    for check in (BY_NAME[name] for name in names):
        if mode == "reboot" and not check.predicts_reboot:
            continue
        result = check.run(context)
        if check.role == "advisory" and mode != "strict":
            result = replace(result, severity="advice")
        if mode != "reboot" or not result.fix or result.severity == "reboot":
            results[check.name] = result
        if result.fix and mode == "strict":
            break
        if result.fix and result.severity == "broken":
            mode = "reboot"
    return results
