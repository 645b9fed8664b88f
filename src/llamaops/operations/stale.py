"""Detecting a deploy from an outdated copy of the operator's folder."""

from dataclasses import replace

from llamaops.agent.state import deployers
from llamaops.agent.state.deployers import Deployment
from llamaops.config.digests import API_KEY
from llamaops.config.inventory import Host
from llamaops.operations.run import Run

MAX_NAMED = 6


def warn(run: Run, node: Host, deployment: Deployment) -> str | None:
    """Print what this deploy would undo. Return that as an action to ask about, or None."""
    if not (undone := run.on(node).call(deployers.undone_by, deployment)):
        return None
    last, names = max(undone, key=lambda it: it.time), [it.name for it in undone]
    more = [f"and {len(names) - MAX_NAMED} more"] if len(names) > MAX_NAMED else []
    action = f"undo what {last.who} deployed from {last.folder} at {last.time}"
    run.say(node, "note", f"this would {action}", (*names[:MAX_NAMED], *more))
    return action


def record(run: Run, node: Host, deployment: Deployment, *, with_key: bool = True) -> None:
    digests = {name: it for name, it in deployment.digests.items() if with_key or name != API_KEY}
    run.on(node).call(deployers.save, replace(deployment, digests=digests))
