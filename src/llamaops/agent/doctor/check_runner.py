"""Running the checks in order."""

from dataclasses import replace

from ..system.systemd import wait_for_boot
from . import docker, gpu_host, lxc, stack
from .check import Check, CheckContext, CheckResult

ON_THE_HOST = (*gpu_host.CHECKS, *lxc.CHECKS)
ON_THE_NODE = (*docker.CHECKS, *stack.CHECKS)
BY_NAME = {check.name: check for check in (*ON_THE_HOST, *ON_THE_NODE)}


def boot_order(checks: tuple[Check, ...]) -> list[str]:
    return [check.name for check in checks if check.role != "extra"]


def walk(context: CheckContext, names: list[str]) -> dict[str, CheckResult]:
    """Stops at the first link that does not hold: what lies above it would only be noise."""
    wait_for_boot()
    links = {}
    for name in names:
        links[name] = BY_NAME[name].run(context)
        if links[name].fix:
            break
    return links


def examine(context: CheckContext, names: list[str], only_foresee: bool) -> dict[str, CheckResult]:
    """Goes on past advice. Above something broken, it only looks for what a reboot would break."""
    wait_for_boot()
    links = {}
    for check in map(BY_NAME.__getitem__, names):
        if only_foresee and not check.predicts_reboot:
            continue
        result = check.run(context)
        result = replace(result, severity="advice") if check.role == "advisory" else result
        if not only_foresee or not result.fix or result.severity == "reboot":
            links[check.name] = result
            only_foresee |= bool(result.fix) and result.severity == "broken"
    return links
