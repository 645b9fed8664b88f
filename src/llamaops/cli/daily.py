"""The daily verbs that make no release."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaops.cli.command import FORKS, command

if TYPE_CHECKING:
    from llamaops.cli.terminal import Result, Terminal
    from llamaops.config.inventory import Host
    from llamaops.operations.run import Run


@command()
def stop(
    terminal: Terminal,
    host: str | None = None,
    now: bool = False,
    yes: bool = False,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Stop the server. It stays stopped, through reboots too, until a command starts it."""
    from llamaops.agent.commands import server_control
    from llamaops.cli.fleet import Fleet, reach
    from llamaops.cli.reports import tell_plainly
    from llamaops.config.briefing import operator_name

    def action(run: Run, node: Host) -> Result:
        run.on(node).call(server_control.stop, operator_name(), now)
        return tell_plainly(
            terminal, node.name, "stopped", "the watchdog leaves it so; `start` starts it"
        )

    return Fleet(terminal, inventory, host).roll(action, preflight=reach)


@command(writes=False)
def status(
    terminal: Terminal,
    host: str | None = None,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Show what runs, how it does, and where inventory, disk and process differ. Asks the model nothing."""
    from llamaops.agent.commands.status import gather
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.overview import tell_status
    from llamaops.config.briefing import offer

    def action(run: Run, node: Host) -> Result:
        offered = offer(node, warn=run.warner(node))
        return tell_status(terminal, node.name, run.on(node).call(gather, offered))

    return Fleet(terminal, inventory, host).each(action, forks)


@command(writes=False, last="How many entries to show. Default: 20.")
def history(
    terminal: Terminal,
    host: str | None = None,
    last: str = "20",
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """List changes, incidents and restarts, with who, when, outcome, speed and downtime."""
    from llamaops.agent.state.history import entries
    from llamaops.cli.flags import whole_number
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.overview import tell_history

    count = whole_number("--last", last)

    def action(run: Run, node: Host) -> Result:
        latest = run.on(node).call(entries)[::-1][:count][::-1]
        terminal.heading(node.name)
        return tell_history(terminal, latest)

    return Fleet(terminal, inventory, host, any_engine=True).each(action, forks)


@command(
    writes=False,
    follow="Go on until the server stops, or Ctrl-C.",
    tail="Lines to start with. Default: 100.",
)
def logs(
    terminal: Terminal,
    host: str | None = None,
    follow: bool = False,
    tail: str = "100",
    inventory: str | None = None,
) -> Result:
    """Show the server's log."""
    from contextlib import suppress

    from llamaops.agent.commands import server_control
    from llamaops.cli.flags import whole_number
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.terminal import Result

    lines = whole_number("--tail", tail)

    def action(run: Run, node: Host) -> Result:
        terminal.heading(node.name)
        with suppress(KeyboardInterrupt):
            run.on(node).call(server_control.logs, lines, follow)
        return Result()

    return Fleet(terminal, inventory, host).each(action)


@command(writes=False)
def config(
    terminal: Terminal,
    host: str | None = None,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Show the stack as Compose resolves it on the node, with the API key hidden."""
    import yaml

    from llamaops.agent.commands import server_control
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.terminal import Result

    def action(run: Run, node: Host) -> Result:
        resolved = yaml.safe_load(run.on(node).call(server_control.config))
        terminal.heading(node.name)
        terminal.line(yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True))
        return Result({"config": resolved})

    return Fleet(terminal, inventory, host).each(action, forks)


@command(command="Run this shell line there, in place of a login shell.")
def ssh(
    terminal: Terminal,
    host: str | None = None,
    command: str | None = None,
    inventory: str | None = None,
) -> Result:
    """Open a shell on a node, by the route that the inventory gives."""
    import os

    from llamaops.agent.errors import refusal
    from llamaops.cli.fleet import open_inventory
    from llamaops.operations.shell import ssh_command

    loaded = open_inventory(terminal, inventory)
    node, *others = [loaded.proxmox[host]] if host in loaded.proxmox else loaded.select(host)
    if others:
        raise refusal("--host", "names several nodes", "Name one.")
    target, argv = ssh_command(loaded, node, command)
    os.chdir(target.folder)
    os.execvp(argv[0], argv)


@command(
    pull="Bring the node's edits into your folder.",
    check="Show what would change, and write nothing.",
    force="Overwrite the other side's edit. A backup is kept.",
)
def sync(
    terminal: Terminal,
    host: str | None = None,
    pull: bool = False,
    check: bool = False,
    force: bool = False,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Copy your profiles and files/ to the node, or back. The server is not touched."""
    from llamaops.cli.deployment import tell_synced
    from llamaops.cli.fleet import Fleet, reach
    from llamaops.operations import sync

    def action(run: Run, node: Host) -> Result:
        outcomes = (sync.pull if pull else sync.push)(run, node, force=force, check=check)
        return tell_synced(terminal, node, outcomes, check=check)

    fleet = Fleet(terminal, inventory, host)
    return fleet.each(action) if check else fleet.roll(action, preflight=reach)


@command(check="List what would go, and remove nothing.")
def prune(
    terminal: Terminal,
    host: str | None = None,
    check: bool = False,
    yes: bool = False,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Free the models, images and build cache that llamaops fetched and nothing needs."""
    from llamaops.agent import wire
    from llamaops.agent.commands import prune
    from llamaops.cli.fleet import Fleet, reach
    from llamaops.cli.terminal import Result
    from llamaops.config import profiles
    from llamaops.config.briefing import operator_name

    def action(run: Run, node: Host) -> Result:
        spares = run.on(node).call(prune.find, profiles.texts(node.folder))
        for spare in spares:
            run.say(node, "spare", f"{spare.sort} {spare.name} ({spare.size})")
        if not spares:
            run.say(node, "ok", "nothing is spare")
        elif not check:
            terminal.require_consent(node.name, f"delete those {len(spares)} from {node.name}")
            spares = run.on(node).call(prune.remove, spares, operator_name())
        return Result({"spare" if check else "removed": wire.encode(spares)})

    return Fleet(terminal, inventory, host).roll(action, preflight=reach)
