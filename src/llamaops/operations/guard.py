"""`deploy` for a node of another engine: it gets the watchdog, and its server is left as it is."""

from llamaops.agent.commands import healthcheck
from llamaops.agent.errors import Exit, Failure, Problem
from llamaops.agent.servers import foreign
from llamaops.agent.state import last_verdict
from llamaops.agent.watchdog import preflight
from llamaops.config import digests, for_agent, plans, secrets
from llamaops.config.inventory import Host
from llamaops.operations import stale
from llamaops.operations.converge import check, converge
from llamaops.operations.deploy_result import Deployed, ShowPlan
from llamaops.operations.run import Run


class DeployGuard:
    def __init__(self, run: Run, node: Host, *, force: bool, accept_slower: bool = False) -> None:
        self.run, self.node, self.force, self.accept_slower = run, node, force, accept_slower
        kept = secrets.for_node(node)
        self.key, self.plan = kept.api_key, plans.for_guard(node, kept)
        self.deployment = digests.of_deploy(node, self.plan, kept, None)
        self.undoing: str | None = None  # what another folder has deployed

    def preview(self) -> Deployed:
        agent = self.run.on(self.node)
        agent.call(preflight.refuse_if_taken)
        found = Deployed({self.node.name: check(self.run, self.node, self.plan)})
        if found.changes and not self.force:
            agent.call(
                preflight.refuse_if_misconfigured, for_agent.node_settings(self.node), self.key
            )
        if found.changes:
            self.undoing = stale.warn(self.run, self.node, self.deployment)
        return found

    def clear(self, show_plan: ShowPlan | None = None) -> Deployed:
        found = self.preview()
        if show_plan:
            show_plan(found)
        if self.undoing:
            self.run.operator.require_consent(self.node.name, self.undoing)
        return found

    def apply(self, show_plan: ShowPlan | None = None) -> Deployed:
        done, agent = self.clear(show_plan), self.run.on(self.node)
        if self.accept_slower:
            agent.call(foreign.forget_baselines)
        elif not done.changes:
            done.last_known = agent.call(last_verdict.summary)
            return done
        done.outcomes[self.node.name] = converge(self.run, self.node, self.plan, "deploy")
        stale.record(self.run, self.node, self.deployment)
        done.health = agent.call(healthcheck.check)
        if (verdict := done.health.verdict).is_fault:
            cause = f"the watchdog is installed, but the engine is {verdict}"
            raise Failure(Exit.CHECK_FAILED, Problem(self.node.name, cause, "See watchdog.status."))
        return done
