"""The `watchdog` tasks."""

from llamaops.agent import progress
from llamaops.agent.errors import Exit
from llamaops.agent.watchdog import control
from llamaops.cli.fleet import Fleet
from llamaops.cli.output.status import print_watchdog
from llamaops.cli.output.terminal import Result
from llamaops.config.for_agent import operator_name
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


def status(fleet: Fleet) -> Result:
    def action(run: Run, node: Host) -> Result:
        return print_watchdog(fleet.terminal, node.name, run.on(node).call(control.status))

    return fleet.each(action)


def pause(fleet: Fleet, for_: float) -> Result:
    def action(run: Run, node: Host) -> Result:
        run.on(node).call(control.pause_for, operator_name(), for_)
        run.say(node, "paused", f"for {progress.duration(for_)}; watchdog.resume ends the pause")
        return Result({"paused_for": for_})

    return fleet.each(action)


def resume(fleet: Fleet) -> Result:
    def action(run: Run, node: Host) -> Result:
        run.on(node).call(control.resume, operator_name())
        return fleet.terminal.message(node.name, "resumed", "with a full restart budget")

    return fleet.each(action)


def test_alert(fleet: Fleet) -> Result:
    def action(run: Run, node: Host) -> Result:
        errors = run.on(node).call(control.test_alert, operator_name())
        for channel, error in errors.items():
            run.say(node, "broken" if error else "ok", f"{channel}: {error or 'delivered'}")
        channels = {name: {"ok": not why, "error": why or None} for name, why in errors.items()}
        return Result(
            {"channels": channels}, Exit.CHECK_FAILED if any(errors.values()) else Exit.OK
        )

    return fleet.each(action)
