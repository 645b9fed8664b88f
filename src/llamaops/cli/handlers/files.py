"""The tasks that copy, write or delete files: `sync`, `render`, `prune` and `uninstall`."""

from pathlib import Path

from llamaops.agent import wire
from llamaops.agent.errors import refusal
from llamaops.cli.fleet import Fleet, connect
from llamaops.cli.output.changes import print_synced
from llamaops.cli.output.terminal import Result
from llamaops.config.inventory import Host
from llamaops.operations.prune import prune as prune_node
from llamaops.operations.render import render as render_nodes
from llamaops.operations.run import Run
from llamaops.operations.sync import pull as pull_files
from llamaops.operations.sync import push as push_files
from llamaops.operations.uninstall import uninstall as uninstall_node


def sync(fleet: Fleet, pull: bool, include: list[str], check: bool, force: bool) -> Result:
    if include and not pull:
        raise refusal("--include", "is only for --pull", "Add --pull.")

    def action(run: Run, node: Host) -> Result:
        if pull:
            outcomes = pull_files(run, node, include, force=force, check=check)
        else:
            outcomes = push_files(run, node, force=force, check=check)
        return print_synced(fleet.terminal, node, outcomes, check=check)

    return fleet.each(action) if check else fleet.roll(action, connect)


def render(
    fleet: Fleet,
    out: str | None,
    target: str = "compose",
    profile: str = "",
    accept_loss: tuple[str, ...] | None = None,
) -> Result:
    if not out or Path(out).is_file():
        raise refusal("--out", "needs a folder", "Give one, as in: render --out rendered")
    if (profile or accept_loss) and target != "kubernetes":
        raise refusal(
            "--profile" if profile else "--accept-loss",
            "is only for --target kubernetes",
            "Leave it out.",
        )
    inventory = fleet.run.inventory
    nodes = inventory.select(fleet.host or "all")
    if target == "kubernetes":
        from llamaops.operations import manifests

        files = list(
            map(str, manifests.render(fleet.run, nodes, profile, accept_loss or (), Path(out)))
        )
    else:
        files = list(map(str, render_nodes(inventory, nodes, Path(out))))
    for file in files:
        fleet.terminal.line(file)
    return Result({"files": files})


def prune(fleet: Fleet, check: bool) -> Result:
    def action(run: Run, node: Host) -> Result:
        items = prune_node(run, node, check=check)
        return Result({"spare" if check else "removed": wire.encode(items)})

    return fleet.roll(action, connect)


def uninstall(fleet: Fleet, purge: bool, check: bool) -> Result:
    def action(run: Run, node: Host) -> Result:
        found = uninstall_node(run, node, purge=purge, check=check)
        items = [*found.units, *found.images, *found.paths]
        return Result({"changed": len(items) + found.keeps_stack, "items": items})

    return fleet.each(action) if check else fleet.roll(action, connect)
