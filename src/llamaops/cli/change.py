"""Tasks that change a node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaops.cli.command import command

if TYPE_CHECKING:
    from llamaops.cli.terminal import Result, Terminal
    from llamaops.config.inventory import Host
    from llamaops.operations.run import Run


@command(
    check="Say what would change, and write nothing on any host.",
    diff="The same, with each file's differences.",
)
def deploy(
    terminal: Terminal,
    host: str | None = None,
    check: bool = False,
    diff: bool = False,
    force: bool = False,
    accept_slower: bool = False,
    yes: bool = False,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Bring a node and its Proxmox host to what the inventory says, and verify the server."""
    from llamaops.cli import deployment
    from llamaops.cli.nodes import on_each
    from llamaops.operations.deploy import Deploy

    def action(run: Run, node: Host) -> Result:
        job = Deploy(run, node, force=force, accept_slower=accept_slower)
        if check or diff:
            return deployment.tell_preview(terminal, node, job.preview(), with_diff=diff)
        return deployment.tell_deployed(terminal, node, job.apply())

    return on_each(terminal, inventory, host, action, go_on=check or diff)


@command(name="The profile, as `profiles` lists it.")
def switch_profile(
    terminal: Terminal,
    name: str,
    host: str | None = None,
    force: bool = False,
    accept_slower: bool = False,
    yes: bool = False,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Serve another profile. If it does not pass the gate, the old one is restored."""
    from llamaops.cli.nodes import on_each
    from llamaops.cli.reports import tell_health
    from llamaops.operations import change

    def action(run: Run, node: Host) -> Result:
        done = change.switch_profile(run, node, name, force=force, accept_slower=accept_slower)
        return tell_health(terminal, node.name, done.health, "verified")

    return on_each(terminal, inventory, host, action)
