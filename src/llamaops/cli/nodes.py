"""Running a task on the nodes that `--host` names."""

from collections.abc import Callable

from llamaops.agent.errors import Exit, Failure, refusal
from llamaops.cli.terminal import Result, Terminal
from llamaops.config import inventory as inventories
from llamaops.config.files import shown
from llamaops.config.inventory import Host, Inventory
from llamaops.config.location import DEFAULT, locate
from llamaops.operations.run import Run


def open_inventory(terminal: Terminal, option: str | None) -> Inventory:
    location = locate(option)
    if location.is_fallback:
        terminal.line(f"Using {shown(location.path)}, since there is no {DEFAULT}.")
    inventory = inventories.load(location.path)
    terminal.name_width = max(map(len, [*inventory.proxmox, *inventory.nodes]))
    return inventory


def on_each(
    terminal: Terminal,
    inventory: str | None,
    host: str | None,
    action: Callable[[Run, Host], Result],
    *,
    go_on: bool = False,
    any_engine: bool = False,
    only_one: str = "",
) -> Result:
    """A failure stops the nodes after it, unless `go_on`. Several nodes' results go under `nodes`."""
    run = Run(open_inventory(terminal, inventory), terminal)
    nodes, results = run.inventory.select(host), {}
    if only_one and len(nodes) > 1:
        raise refusal("--host", "names several nodes", f"Name one: {only_one} takes one at a time.")
    try:
        for node in nodes:
            try:
                if not any_engine:
                    _require_own_server(node)
                results[node.name] = action(run, node)
            except Failure as failure:
                results[node.name] = terminal.failed(failure)
            if results[node.name].code and not go_on:
                break
    finally:
        run.close()
    if len(nodes) == 1:
        return results[nodes[0].name]
    code = next((result.code for result in results.values() if result.code), Exit.OK)
    return Result({"nodes": {name: result.document() for name, result in results.items()}}, code)


def _require_own_server(node: Host) -> None:
    if engine := node.settings.watchdog_engine:
        hint = "It has deploy, health, history and the watchdog tasks."
        raise refusal(node.name, f"runs {engine}, which llamaops only guards", hint)
