"""The `watchdog` tasks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaops.cli.command import FORKS, command

if TYPE_CHECKING:
    from llamaops.cli.terminal import Result, Terminal
    from llamaops.config.inventory import Host
    from llamaops.operations.run import Run


@command(writes=False)
def status(
    terminal: Terminal,
    host: str | None = None,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Show the watchdog's last verdict, open incident, budget and alerts. Asks the model nothing."""
    from llamaops.agent.watchdog import control
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.overview import tell_watchdog

    def action(run: Run, node: Host) -> Result:
        return tell_watchdog(terminal, node.name, run.on(node).call(control.status))

    return Fleet(terminal, inventory, host, any_engine=True).each(action, forks)


@command(for_="How long, such as 90s, 45m, 2h or 1d; a week at most. Default: 1h.")
def pause(
    terminal: Terminal,
    host: str | None = None,
    for_: str = "1h",
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Keep the watchdog from probing, restarting and alerting for a while."""
    from llamaops.agent.progress import duration
    from llamaops.agent.watchdog import control
    from llamaops.cli import flags
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.terminal import Result
    from llamaops.config.briefing import operator_name

    seconds = flags.seconds("--for", for_)

    def action(run: Run, node: Host) -> Result:
        run.on(node).call(control.pause_for, operator_name(), seconds)
        run.say(node, "paused", f"for {duration(seconds)}; watchdog.resume ends that sooner")
        return Result({"paused_for": seconds})

    return Fleet(terminal, inventory, host, any_engine=True).each(action, forks)


@command()
def resume(
    terminal: Terminal,
    host: str | None = None,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """End a pause, and refill the restart budget."""
    from llamaops.agent.watchdog import control
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.reports import tell_plainly
    from llamaops.config.briefing import operator_name

    def action(run: Run, node: Host) -> Result:
        run.on(node).call(control.resume, operator_name())
        return tell_plainly(terminal, node.name, "resumed", "with a full restart budget")

    return Fleet(terminal, inventory, host, any_engine=True).each(action, forks)


@command()
def test_alert(
    terminal: Terminal,
    host: str | None = None,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Send a test alert from the node down each channel that was deployed, and the heartbeat."""
    from llamaops.agent.errors import Exit
    from llamaops.agent.watchdog import control
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.terminal import Result
    from llamaops.config.briefing import operator_name

    def action(run: Run, node: Host) -> Result:
        troubles = run.on(node).call(control.test_alert, operator_name())
        for channel, trouble in troubles.items():
            run.say(node, "broken" if trouble else "ok", f"{channel}: {trouble or 'delivered'}")
        channels = {name: {"ok": not why, "error": why or None} for name, why in troubles.items()}
        return Result(
            {"channels": channels}, Exit.CHECK_FAILED if any(troubles.values()) else Exit.OK
        )

    return Fleet(terminal, inventory, host, any_engine=True).each(action, forks)
