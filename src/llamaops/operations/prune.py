"""`prune`: list what is unused on a node, ask, and delete it."""

from llamaops.agent.commands.prune import Prunable, Wanted, find, remove
from llamaops.agent.progress import counted
from llamaops.config import for_agent, profiles, served
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


def prune(run: Run, node: Host, *, check: bool) -> list[Prunable]:
    """Return what was deleted, or with `check` what would be."""
    named = filter(None, (for_agent.named_image(node), served.read(node)[1]))
    wanted = Wanted(profiles.texts(node.folder), tuple(named))
    items = run.on(node).call(find, wanted)
    for item in items:
        run.say(node, "unused", f"{item.sort} {item.name} ({item.size})")
    if not items:
        run.say(node, "ok", "there is nothing to delete")
    if check or not items:
        return items
    run.operator.require_consent(
        node.name, f"delete {counted(len(items), 'item')} from {node.name}"
    )
    return run.on(node).call(remove, items, wanted, for_agent.operator_name())
