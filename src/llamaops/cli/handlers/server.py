"""The tasks that look at the server, stop it, or open a shell beside it."""

import os
from contextlib import suppress
from pathlib import Path

import yaml

from llamaops.agent.commands import server_control, speed_history, usage_history
from llamaops.agent.errors import refusal
from llamaops.agent.progress import duration
from llamaops.agent.state import store
from llamaops.agent.state.history import entries
from llamaops.cli.fleet import Fleet, connect
from llamaops.cli.output import plots
from llamaops.cli.output.speeds import print_speeds
from llamaops.cli.output.status import print_history, print_status, print_usage
from llamaops.cli.output.terminal import Result
from llamaops.config import served
from llamaops.config.for_agent import desired_stack, operator_name
from llamaops.config.inventory import Host
from llamaops.operations.run import Run
from llamaops.operations.shell import ssh_command
from llamaops.operations.status import status as status_of
from llamaops.remote import program

USAGE_DAYS = 30


def status(fleet: Fleet) -> Result:
    def action(run: Run, node: Host) -> Result:
        desired = desired_stack(node, warn=run.warner(node))
        found = status_of(run, node, desired)
        behind = served.difference(desired, found.served) if found.served else ""
        return print_status(fleet.terminal, node.name, found, behind)

    return fleet.each(action)


def history(
    fleet: Fleet, last: int, speed: bool, usage: bool, days: int | None, plot: str | None
) -> Result:
    if speed and usage:
        raise refusal("--usage", "cannot be used with --speed", "Choose one.")
    if speed:
        return _speed_history(fleet, days, plots.target(plot))
    if plot is not None:
        raise refusal("--plot", "is only for --speed", "Add --speed.")
    if usage:
        return _usage_history(fleet, days or USAGE_DAYS)
    if days:
        raise refusal("--days", "is only for --speed and --usage", "Add one of them.")

    def action(run: Run, node: Host) -> Result:
        latest = run.on(node).call(entries)[-last:] if last else []
        fleet.terminal.heading(node.name)
        return print_history(fleet.terminal, latest)

    return fleet.each(action)


def _usage_history(fleet: Fleet, days: int) -> Result:
    def action(run: Run, node: Host) -> Result:
        if node.settings.watchdog_engine:
            cause = "its requests are not counted, since llamaops did not deploy its server"
            raise refusal(node.name, cause, "Leave out --usage.")
        rows = run.on(node).call(usage_history.read, days)
        fleet.terminal.heading(node.name)
        return print_usage(fleet.terminal, rows, days)

    return fleet.each(action)


def _speed_history(fleet: Fleet, days: int | None, plot: Path | None) -> Result:
    def action(run: Run, node: Host) -> Result:
        found = run.on(node).call(speed_history.read, days)
        fleet.terminal.heading(node.name)
        result = print_speeds(fleet.terminal, found)
        if plot and found.series:
            plots.of_speeds(plot, node.name, found)
            fleet.terminal.line(f"The plot is in {plot}.")
        return result

    return fleet.only(action, "--plot") if plot else fleet.each(action)


def logs(fleet: Fleet, follow: bool, tail: int, model: str = "") -> Result:
    def action(run: Run, node: Host) -> Result:
        fleet.terminal.heading(node.name)
        with suppress(KeyboardInterrupt):
            run.on(node).call(server_control.logs, tail, follow, model)
        return Result()

    return fleet.each(action)


def config(fleet: Fleet) -> Result:
    def action(run: Run, node: Host) -> Result:
        resolved = yaml.safe_load(run.on(node).call(server_control.config))
        fleet.terminal.heading(node.name)
        fleet.terminal.line(yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True))
        return Result({"config": resolved})

    return fleet.each(action)


def stop(fleet: Fleet, for_: float | None, now: bool) -> Result:
    def action(run: Run, node: Host) -> Result:
        if for_:
            run.on(node).call(server_control.require_watchdog, store.digest(program.source()))
        run.on(node).call(server_control.stop, operator_name(), now, for_)
        until = f"for {duration(for_)}, or until" if for_ else "until"
        return fleet.terminal.message(
            node.name, "stopped", f"it stays stopped {until} you run start"
        )

    return fleet.roll(action, connect)


def ssh(fleet: Fleet, command: str | None) -> Result:
    inventory = fleet.run.inventory
    host, *others = (
        [inventory.proxmox[fleet.host]] if fleet.host in inventory.proxmox else fleet.nodes
    )
    if others:
        raise refusal("--host", "names several nodes", "Name one.")
    target, argv = ssh_command(inventory, host, command)
    os.chdir(target.folder)
    os.execvp(argv[0], argv)
