"""`validate-reboot`: check each step of the boot, from the host's kernel module to the speed."""

from dataclasses import dataclass

from llamaops.agent import clock
from llamaops.agent.check import CheckResult
from llamaops.agent.commands import healthcheck
from llamaops.agent.doctor import server_checks
from llamaops.agent.doctor.check_runner import ON_THE_HOST, ON_THE_NODE, boot_order, run_checks
from llamaops.agent.errors import Exit, Failure, Problem
from llamaops.agent.probe.health import Health
from llamaops.agent.proxmox import guest
from llamaops.agent.verdict import VerdictName
from llamaops.config import for_agent
from llamaops.config.inventory import Host
from llamaops.operations import reboot
from llamaops.operations.doctor import Doctor
from llamaops.operations.run import Run


@dataclass(frozen=True)
class Validation:
    links: dict[str, CheckResult]  # as far as the first broken one
    verdict: VerdictName
    health: Health | None

    @property
    def broken(self) -> str | None:
        return next((name for name, link in self.links.items() if link.fix), None)


def validate(run: Run, node: Host, reboot_first: str | None) -> Validation:
    host = run.inventory.host_of(node)
    context = for_agent.check_context(node)
    on_host, on_node = boot_order(context, ON_THE_HOST), boot_order(context, ON_THE_NODE)
    old_boot = _reboot(run, node, host, reboot_first) if reboot_first else None
    links: dict[str, CheckResult] = {}
    found: Health | None = None

    def all_passed() -> bool:
        return not any(link.fix for link in links.values())

    if host:
        links |= run.on(host).call(run_checks, context, on_host, "strict")
        _report(run, host, on_host, links)
    if all_passed():
        if old_boot is not None:
            run.say(node, "rebooted", f"its boot ID is now {run.rejoin(node, old_boot)}")
        links |= run.on(node).call(run_checks, context, on_node, "strict")
    _report(run, node, on_node, links)
    if all_passed():
        found = run.on(node).call(healthcheck.verify if reboot_first else healthcheck.check)
        links |= server_checks.results(found)
    _report(run, node, [it for it in server_checks.CHECKS if context.devices or it != "gpu"], links)
    return Validation(
        links, found.verdict.name if found else list(links.values())[-1].verdict, found
    )


def _reboot(run: Run, node: Host, host: Host | None, what: str) -> str:
    """Reboot with consent. Return the node's old boot ID, or an empty string if it was stopped."""
    runs = not host or run.on(host).call(guest.init_pid, node.settings.lxc_vmid or 0)
    old_boot = run.on(node).call(clock.boot_id) if runs else ""
    if host and what == "guest":
        reboot.container(run, host, node)
        return old_boot
    if obstacles := Doctor(run, node, before_reboot=True).examine().of("reboot"):
        problems = (
            Problem(found.layer, f"no-go: {found.message}", f"On {found.where}: {found.fix}")
            for found in obstacles
        )
        raise Failure(Exit.REFUSED, *problems)
    reboot.host(run, host or node, node)
    return old_boot


def _report(run: Run, host: Host, names: list[str], links: dict[str, CheckResult]) -> None:
    for name in names:
        label = name.replace("nodes", "files")  # the JSON keeps the released name
        if result := links.get(name):
            run.say(host, "broken" if result.fix else "ok", f"{label}: {result.detail}")
        else:
            run.say(host, "skipped", label)
