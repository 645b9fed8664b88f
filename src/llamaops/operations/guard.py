"""`deploy` for a node of another engine: it gets the watchdog, and its server is left as it is."""

from llamaops.agent import checkup, standing
from llamaops.agent.engines import survey
from llamaops.agent.errors import Exit, Failure, Problem
from llamaops.agent.resources import converge
from llamaops.config import briefing, plans, secrets
from llamaops.config.inventory import Host
from llamaops.operations.deploy import Deployed
from llamaops.operations.run import Run


class DeployGuard:
    def __init__(self, run: Run, node: Host, *, force: bool) -> None:
        self.run, self.node, self.force = run, node, force
        kept = secrets.for_node(node)
        self.key, self.plan = kept.api_key, plans.for_guard(node, kept)

    def preview(self) -> Deployed:
        agent = self.run.on(self.node)
        agent.call(survey.refuse_if_taken)
        found = Deployed({self.node.name: agent.call(converge.check, self.plan.for_a_look())})
        if found.changes and not self.force:
            agent.call(survey.refuse_if_misdescribed, briefing.node_settings(self.node), self.key)
        return found

    clear = preview  # nothing here needs consent

    def apply(self) -> Deployed:
        done, agent = self.preview(), self.run.on(self.node)
        if not done.changes:
            done.standing = agent.call(standing.summary)
            return done
        purpose = f"deploy by {briefing.operator_name()}"
        done.outcomes[self.node.name] = agent.call(converge.apply, self.plan, purpose, False)
        done.health = agent.call(checkup.examine)
        if (verdict := done.health.verdict).is_fault:
            cause = f"the watchdog is installed, and the engine is {verdict.name}: {verdict.reason}"
            raise Failure(Exit.CHECK_FAILED, Problem(self.node.name, cause, "See watchdog.status."))
        return done
