"""Tasks that change the server. All go through the one release transaction on the node."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from llamaops.cli.command import FORKS, command

if TYPE_CHECKING:
    from invoke import Task

    from llamaops.cli.terminal import Result, Terminal
    from llamaops.config.inventory import Host
    from llamaops.operations.guard import DeployGuard
    from llamaops.operations.run import Run


def release_task(**help: str) -> Callable[[Callable[..., dict[str, Any]]], Task[Any]]:
    """A task that asks for a release. The function turns its own flags into the request's fields."""

    def decorate(fields: Callable[..., dict[str, Any]]) -> Task[Any]:
        def body(
            terminal: Terminal,
            *,
            host: str | None = None,
            now: bool = False,
            force: bool = False,
            accept_slower: bool = False,
            yes: bool = False,
            serial: str = "1",
            forks: str = FORKS,
            inventory: str | None = None,
            json: bool = False,
            **own: Any,
        ) -> Result:
            from dataclasses import replace

            from llamaops.agent.state.change import Request
            from llamaops.cli.fleet import Fleet
            from llamaops.cli.reports import tell_done
            from llamaops.cli.terminal import Result
            from llamaops.operations.change import perform, rehearse

            request = Request(**fields(**own), force=force, now=now, accept_slower=accept_slower)

            def preflight(run: Run, node: Host) -> Result:
                rehearse(run, node, request)
                return Result()

            def action(run: Run, node: Host) -> Result:
                rehearsed = replace(request, no_cache=request.no_cache and not terminal.has_several)
                return tell_done(terminal, node.name, perform(run, node, rehearsed))

            return Fleet(terminal, inventory, host).roll(action, serial, preflight, forks)

        first, *shared, _ = inspect.signature(body).parameters.values()
        signature = inspect.Signature(
            [first, *inspect.signature(fields).parameters.values(), *shared]
        )
        body.__name__, body.__doc__, body.__dict__["__signature__"] = (
            fields.__name__,
            fields.__doc__,
            signature,
        )
        return command(writes=True, repeatable=(), optional=(), **help)(body)

    return decorate


@command(
    check="Say what would change, and write nothing on any host.",
    diff="The same, with each file's differences.",
)
def deploy(
    terminal: Terminal,
    host: str | None = None,
    check: bool = False,
    diff: bool = False,
    now: bool = False,
    force: bool = False,
    accept_slower: bool = False,
    yes: bool = False,
    serial: str = "1",
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Bring a node and its Proxmox host to what the inventory says, and verify the server."""
    from llamaops.cli.fleet import Fleet

    fleet = Fleet(terminal, inventory, host, any_engine=True)
    if len(fleet.nodes) == 1:
        fleet.run.expect_deploy(fleet.nodes[0])  # it connects while the rest is imported

    from llamaops.agent.state.change import Request
    from llamaops.cli import deployment, screen
    from llamaops.cli.terminal import Result
    from llamaops.operations.deploy import Deploy

    def job(run: Run, node: Host) -> Deploy | DeployGuard:
        if node.settings.watchdog_engine:
            from llamaops.operations.guard import DeployGuard

            return DeployGuard(run, node, force=force)
        return Deploy(
            run, node, Request("deploy", force=force, now=now, accept_slower=accept_slower)
        )

    def preview(run: Run, node: Host) -> Result:
        return deployment.tell_preview(terminal, node, job(run, node).preview(), with_diff=diff)

    def preflight(run: Run, node: Host) -> Result:
        with screen.held(discard=True):
            job(run, node).clear()
        return Result()

    def apply(run: Run, node: Host) -> Result:
        return deployment.tell_deployed(terminal, node, job(run, node).apply())

    return (
        fleet.each(preview, forks) if check or diff else fleet.roll(apply, serial, preflight, forks)
    )


@release_task(name="The profile, as `profiles` lists it.")
def switch_profile(name: str) -> dict[str, Any]:
    """Serve another profile. If it does not pass the gate, the old one is restored."""
    return {"action": "switch-profile", "profile": name or "''"}


@release_task(
    ref="A llama.cpp tag, branch or commit to build.",
    image="A published image to use.",
    compare="Benchmark the old build and the new, and roll back if the new is too much slower.",
    max_loss="The percentage of speed that --compare lets it lose. Default: 10.",
)
def upgrade(
    ref: str | None = None,
    image: str | None = None,
    compare: bool = False,
    max_loss: str | None = None,
) -> dict[str, Any]:
    """Serve the same profile from another build of llama.cpp."""
    from llamaops.cli.flags import share
    from llamaops.operations.change import wanted_image

    loss = share("--max-loss", max_loss or "10") if compare or max_loss is not None else None
    return {"action": "upgrade", "image": wanted_image(ref, image), "most_loss": loss}


@release_task(no_cache="Use none of Docker's cached build steps.")
def rebuild(no_cache: bool = False) -> dict[str, Any]:
    """Build the node's commit again, or pull its published image again."""
    return {"action": "rebuild", "no_cache": no_cache}


@release_task(to="A release's number, from `history`. Default: the one before.")
def rollback(to: str | None = None) -> dict[str, Any]:
    """Go back to an earlier release, through the same gate."""
    from llamaops.cli.flags import whole_number

    return {"action": "rollback", "release": None if to is None else whole_number("--to", to)}


@release_task()
def restart() -> dict[str, Any]:
    """Start the server anew from the node's .env, and verify it."""
    return {"action": "restart"}


@release_task()
def start() -> dict[str, Any]:
    """Start the server if it does not run, and verify it."""
    return {"action": "start"}


@command(writes=False)
def attach(
    terminal: Terminal, host: str | None = None, inventory: str | None = None, json: bool = False
) -> Result:
    """Follow the change that is running, or replay the last one, and exit as it does."""
    from llamaops.agent.errors import refusal
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.reports import tell_done, tell_plainly
    from llamaops.operations import change

    def action(run: Run, node: Host) -> Result:
        if done := change.attach(run, node):
            if done.preflight_only:
                cause = "only a fleet's preflight ran here, and the server is unchanged"
                raise refusal(node.name, cause, "Run that command again.")
            return tell_done(terminal, node.name, done)
        return tell_plainly(terminal, node.name, "ok", "no change has run since it booted")

    return Fleet(terminal, inventory, host).each(action, FORKS, live=True)


@command()
def cancel(
    terminal: Terminal, host: str | None = None, inventory: str | None = None, json: bool = False
) -> Result:
    """End the change that is running, and see the old release restored."""
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.reports import tell_plainly
    from llamaops.operations import change

    def action(run: Run, node: Host) -> Result:
        return tell_plainly(terminal, node.name, "ended", change.cancel(run, node))

    return Fleet(terminal, inventory, host).each(action, FORKS, live=True)
