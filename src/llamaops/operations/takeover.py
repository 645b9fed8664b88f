"""The part of `deploy` that takes over an adopted, hand-built stack."""

from llamaops.agent.adopt import backup
from llamaops.agent.profile import dotenv
from llamaops.agent.release import takeover
from llamaops.agent.release.plan import ReleasePlan
from llamaops.agent.resources.base import Outcome
from llamaops.agent.servers import recovery
from llamaops.agent.state.change import Change
from llamaops.agent.state.settings import Secrets
from llamaops.config import for_agent, own_compose, plans
from llamaops.config.inventory import Host
from llamaops.operations.change import launch
from llamaops.operations.converge import converge
from llamaops.operations.run import Run


class Takeover:
    def __init__(self, run: Run, node: Host, change: Change, container: str) -> None:
        self.run, self.node, self.change, self.container = run, node, change, container
        self.is_due = False

    def plan_release(self) -> ReleasePlan | None:
        """Plan the takeover. Return None if the stack has been taken over already."""
        settings = for_agent.node_settings(self.node)
        secret_files = own_compose.secret_files(self.node)
        found = self.run.on(self.node).call(
            takeover.plan_takeover, settings, self.change, self.container, secret_files
        )
        self.is_due = found is not None
        return found

    def perform(self, secrets: Secrets) -> list[Outcome]:
        """Save the old stack, and replace it.

        Our units are installed later, so a failure keeps the old ones.
        """
        if not self.is_due:
            return []
        agent, desired, purpose = self.run.on(self.node), self.change.desired, str(self.change)
        model = dotenv.values(desired.profiles[desired.first_profile])["MODEL"]
        agent.call(recovery.recover, for_agent.node_settings(self.node))
        agent.call(backup.save, self.container, self.node.settings.llama_models_dir, model, purpose)
        first = converge(self.run, self.node, plans.for_takeover(self.node, secrets), "deploy")
        released = launch(self.run, self.node, self.change)
        return [outcome for outcome in first if outcome.differences] + released.outcomes

    def finish(self) -> None:
        """Remove the temporary boot unit, once our own units are installed."""
        self.run.on(self.node).call(backup.remove_bridge)
