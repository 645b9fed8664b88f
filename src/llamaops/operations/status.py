"""`status`: what the node knows, and whether its card will still work after the next boot."""

from dataclasses import replace

from llamaops.agent.commands.status import Status, gather
from llamaops.agent.doctor import check_runner
from llamaops.agent.errors import Failure
from llamaops.agent.state.change import DesiredStack
from llamaops.agent.system import systemd
from llamaops.agent.verdict import Cause
from llamaops.config import for_agent
from llamaops.config.inventory import Host
from llamaops.operations import threads
from llamaops.operations.run import Run


def status(run: Run, node: Host, desired: DesiredStack) -> Status:
    agent = run.on(node)
    at_next_boot = threads.start(lambda: _at_next_boot(run, node))
    found = agent.call(gather, desired)
    warnings = (*found.health.warnings, *at_next_boot.result())
    return replace(found, health=replace(found.health, warnings=warnings))


def _at_next_boot(run: Run, node: Host) -> list[Cause]:
    """Check the next kernel's module. A host that is not reached without a question is left out."""
    context = for_agent.check_context(node)
    checks = check_runner.checks(context, ("module",))
    names = [name for name, check in checks.items() if check.predicts_reboot]
    host = run.inventory.host_of(node)
    try:
        if not names or (not host and run.on(node).call(systemd.in_container)):
            return []
        results = run.unattended(host or node).call(
            check_runner.run_checks, context, names, "reboot"
        )
    except Failure:
        return []
    return [Cause(result.detail, result.fix) for result in results.values() if result.fix]
