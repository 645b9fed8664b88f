"""Running the checks in order."""

from dataclasses import replace

from ..system.systemd import await_boot
from . import docker, gpu_host, lxc, stack
from .check import Check, Link, Subject

ON_THE_HOST = (*gpu_host.CHECKS, *lxc.CHECKS)
ON_THE_NODE = (*docker.CHECKS, *stack.CHECKS)
BY_NAME = {check.name: check for check in (*ON_THE_HOST, *ON_THE_NODE)}


def boot_order(checks: tuple[Check, ...]) -> list[str]:
    return [check.name for check in checks if check.role != "extra"]


def walk(subject: Subject, names: list[str]) -> dict[str, Link]:
    """Stops at the first link that does not hold: what lies above it would only be noise."""
    await_boot()
    links = {}
    for name in names:
        links[name] = BY_NAME[name].run(subject)
        if links[name].fix:
            break
    return links


def examine(subject: Subject, names: list[str], only_foresee: bool) -> dict[str, Link]:
    """Goes on past advice. Above something broken, it only looks for what a reboot would break."""
    await_boot()
    links = {}
    for check in map(BY_NAME.__getitem__, names):
        if only_foresee and not check.foresees:
            continue
        link = check.run(subject)
        link = replace(link, severity="advice") if check.role == "formal" else link
        if not only_foresee or not link.fix or link.severity == "reboot":
            links[check.name] = link
            only_foresee |= bool(link.fix) and link.severity == "broken"
    return links
