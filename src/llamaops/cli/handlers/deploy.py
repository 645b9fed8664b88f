"""`deploy`."""

from typing import Any

from llamaops.cli.fleet import Fleet
from llamaops.cli.output.terminal import Result
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


def deploy(fleet: Fleet, check: bool, diff: bool, **flags: Any) -> Result:
    if len(fleet.nodes) == 1:
        fleet.run.expect_deploy(fleet.nodes[0])  # it connects while the rest is imported

    from llamaops.agent.state.change import Request
    from llamaops.cli.output import changes, screen
    from llamaops.operations.deploy import deploy_for

    terminal = fleet.terminal
    request = Request("deploy", **flags)

    def preview(run: Run, node: Host) -> Result:
        found = deploy_for(run, node, request).preview()
        return changes.print_preview(terminal, node, found, with_diff=diff)

    def preflight(run: Run, node: Host) -> Result:
        with screen.held(discard=True):
            deploy_for(run, node, request).clear()
        return Result()

    def apply(run: Run, node: Host) -> Result:
        job = deploy_for(run, node, request)
        done = job.apply(lambda plan: changes.print_plan(terminal, node, plan))
        return changes.print_deployed(terminal, node, done)

    return fleet.each(preview) if check or diff else fleet.roll(apply, preflight)
