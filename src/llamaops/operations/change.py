"""Commands that change the server and nothing else."""

from llamaops.agent.release import transaction
from llamaops.agent.release.draft import Change
from llamaops.agent.release.transaction import Done
from llamaops.config import plans, profiles
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


def switch_profile(run: Run, node: Host, name: str, *, force: bool, accept_slower: bool) -> Done:
    profile = profiles.named(node.folder, name)
    change = Change(
        "switch-profile",
        plans.operator_name(),
        plans.offer(node),
        plans.hub(node),
        profile=profile.name,
        force=force,
        accept_slower=accept_slower,
    )
    return run.on(node).call(transaction.perform, change)
