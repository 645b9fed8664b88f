"""The tasks that ask the node for a release, and those that follow or cancel one."""

from dataclasses import replace
from typing import Any

from llamaops.agent.errors import refusal
from llamaops.agent.state.change import Request
from llamaops.agent.upgrades.newest import Newest
from llamaops.cli.fleet import Fleet
from llamaops.cli.output.changes import print_release
from llamaops.cli.output.terminal import Result
from llamaops.config.inventory import Host
from llamaops.operations import change
from llamaops.operations.run import Run

DEFAULT_MAX_LOSS = 0.1


def switch_profile(fleet: Fleet, name: str, **flags: Any) -> Result:
    return _release(fleet, Request("switch-profile", name or "''", **flags))


def upgrade(
    fleet: Fleet,
    ref: str | None,
    image: str | None,
    compare: bool,
    max_loss: float | None,
    **flags: Any,
) -> Result:
    loss = DEFAULT_MAX_LOSS if compare and max_loss is None else max_loss
    request = Request("upgrade", image=change.wanted_image(ref, image), most_loss=loss, **flags)
    return _release(fleet, request) if request.image else _upgrade_to_newest(fleet, request)


def _upgrade_to_newest(fleet: Fleet, request: Request) -> Result:
    found: dict[str, Newest] = {}  # by node, from its preflight

    def preflight(run: Run, node: Host) -> Result:
        found[node.name] = change.newest_build(run, node)
        if not found[node.name].is_served:
            change.run_preflight(run, node, replace(request, image=found[node.name].image))
        return Result()

    def action(run: Run, node: Host) -> Result:
        newest = found.get(node.name) or change.newest_build(run, node)
        if newest.is_served:
            text = f"{newest.image} is served already, and there is no newer build of that kind"
            fields = fleet.terminal.message(node.name, "ok", text).fields
            return Result(fields | {"image": str(newest.image), "changed": 0})
        done = change.perform(run, node, replace(request, image=newest.image))
        return print_release(fleet.terminal, node.name, done, request.action)

    return fleet.roll(action, preflight)


def rebuild(fleet: Fleet, **flags: Any) -> Result:
    return _release(fleet, Request("rebuild", **flags))


def rollback(fleet: Fleet, to: int | None, build: bool, **flags: Any) -> Result:
    if build and to is not None:
        raise refusal("--build", "cannot be used with --to", "Choose one.")
    return _release(fleet, Request("rollback", release=to, previous_build=build, **flags))


def restart(fleet: Fleet, **flags: Any) -> Result:
    return _release(fleet, Request("restart", **flags))


def start(fleet: Fleet, **flags: Any) -> Result:
    return _release(fleet, Request("start", **flags))


def attach(fleet: Fleet) -> Result:
    def action(run: Run, node: Host) -> Result:
        if not (done := change.attach(run, node)):
            return fleet.terminal.message(node.name, "ok", "no change has run since it booted")
        if done.preflight_only:
            cause = "only the preflight ran here, and the server is unchanged"
            raise refusal(node.name, cause, "Run that command again.")
        return print_release(fleet.terminal, node.name, done)

    return fleet.each(action, live=True)


def cancel(fleet: Fleet) -> Result:
    def action(run: Run, node: Host) -> Result:
        return fleet.terminal.message(node.name, "ended", change.cancel(run, node))

    return fleet.each(action, live=True)


def _release(fleet: Fleet, request: Request) -> Result:
    def preflight(run: Run, node: Host) -> Result:
        change.run_preflight(run, node, request)
        return Result()

    def action(run: Run, node: Host) -> Result:
        # With several nodes, the preflight has just built the image without the cache.
        own = replace(request, no_cache=request.no_cache and len(fleet.nodes) == 1)
        return print_release(
            fleet.terminal, node.name, change.perform(run, node, own), request.action
        )

    return fleet.roll(action, preflight)
