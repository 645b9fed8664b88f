"""`deploy`: check everything, ask, and only then change the Proxmox host, the node and the server.

Most deploys change nothing, so what only a change needs is imported when one is made.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from llamaops.agent.errors import Exit, Failure, Problem
from llamaops.agent.progress import counted
from llamaops.agent.proxmox import passthrough
from llamaops.agent.proxmox import pve as proxmox
from llamaops.agent.release.plan import ReleasePlan, plan_release
from llamaops.agent.resources.base import Outcome
from llamaops.agent.resources.converge import Plan
from llamaops.agent.stack import endpoint, release_files
from llamaops.agent.state import access, lock
from llamaops.agent.state.change import Request
from llamaops.agent.state.deployers import Deployment
from llamaops.agent.system import systemd
from llamaops.config import digests, for_agent, plans, profiles, secrets, served
from llamaops.config.files import shown
from llamaops.config.inventory import Host
from llamaops.operations import reminders, stale, threads
from llamaops.operations.converge import any_differ, ask, check, converge
from llamaops.operations.deploy_result import Deployed, ShowPlan
from llamaops.operations.run import Run

if TYPE_CHECKING:
    from llamaops.agent.probe.health import Health
    from llamaops.operations.guard import DeployGuard
    from llamaops.operations.takeover import Takeover


def deploy_for(run: Run, node: Host, request: Request) -> Deploy | DeployGuard:
    """Return the kind of deploy that a node needs."""
    if not node.settings.watchdog_engine:
        return Deploy(run, node, request)
    from llamaops.operations.guard import DeployGuard

    return DeployGuard(run, node, force=request.force, accept_slower=request.accept_slower)


class Deploy:
    def __init__(self, run: Run, node: Host, request: Request) -> None:
        """Render everything first, so that a mistake in the operator's files changes nothing."""
        self.run, self.node, self.host = run, node, run.inventory.host_of(node)
        change = for_agent.change(node, request)
        self.secrets = secrets.for_node(node)
        self.takeover: Takeover | None = None  # of a node that has been adopted
        self.plan = plans.for_node(node, change.desired, self.secrets, force=request.force)
        self.change = replace(change, secrets_env=plans.secrets_env(node, self.plan))
        self.undoing: str | None = None  # set if this would undo a deploy from another folder
        self.node_driver_plan = Plan((), {})
        guests = run.inventory.guests_of(self.host) if self.host else []
        self.driver_plan = plans.for_driver(self.host or node, guests)

    @cached_property
    def deployment(self) -> Deployment:
        return digests.of_deploy(self.node, self.plan, self.secrets, self.change.desired)

    def preview(self) -> Deployed:
        """Return what would change. This writes nothing on any host."""
        found, host = Deployed(), self.host
        if not host:
            if not self.run.on(self.node).call(systemd.in_container):
                self.node_driver_plan = self.driver_plan
            self._preview_node(found)
            return found
        self.run.on(host)  # on this thread, since it may ask for a password
        facts = threads.start(lambda: self._facts(host))
        checking = threads.start(lambda: self._preview_host(host, facts.result()))
        try:
            if self.run.is_on(self.node) or facts.result().guest_running:
                self._preview_node(found)
            else:
                found.skipped = "it is stopped"
        finally:  # the host's results, or its refusal, come first
            found.outcomes = {host.name: checking.result(), **found.outcomes}
        return found

    def clear(self, show_plan: ShowPlan | None = None) -> Deployed:
        """Preview, and refuse if the node is locked or the operator does not agree."""
        done = self.preview()
        if done.release_plan and done.release_plan.locked_by:
            raise lock.locked_error(done.release_plan.locked_by, self.node.name)
        if show_plan:
            show_plan(done)
        self._ask(done)
        return done

    def apply(self, show_plan: ShowPlan | None = None) -> Deployed:
        done = self.clear(show_plan)
        restarts_guest = self.host and any(o.disruption for o in done.outcomes[self.host.name])
        if self.host:
            self._apply_host(self.host, done)
        guest_started = bool(restarts_guest) or not done.release_plan
        if guest_started:
            self.run.rejoin(self.node)
            self._preview_node(done)
            self._ask(done)
        self._apply_node(done, guest_started)
        return done

    def _ask(self, preview: Deployed) -> None:
        if self.undoing:
            self.run.operator.require_consent(self.node.name, self.undoing)
        for host, outcomes in preview.outcomes.items():
            ask(self.run, host, outcomes)

    def _facts(self, host: Host, *, may_start: bool = False) -> proxmox.ProxmoxFacts:
        vmid = self.node.settings.lxc_vmid or 0
        return self.run.on(host).call(
            proxmox.facts, vmid, for_agent.device_paths(self.node), may_start
        )

    def _plan_release(self) -> ReleasePlan:
        return self.run.on(self.node).call(
            plan_release, for_agent.node_settings(self.node), self.change
        )

    def _node_plan(self, plan: Plan, release_plan: ReleasePlan | None) -> Plan:
        kept = release_plan.settings if release_plan else None
        return self.node_driver_plan + plans.with_gate(self.node, plan, kept)

    def _preview_host(self, host: Host, facts: proxmox.ProxmoxFacts) -> list[Outcome]:
        for major in passthrough.plan(facts.config, facts.devices).unused_majors:
            text = f"the container may use device major {major}, which the GPU does not use"
            self.run.say(host, "note", text)
        both = self.driver_plan + plans.for_passthrough(self.node, facts)
        return check(self.run, host, both)

    def _preview_node(self, found: Deployed) -> None:
        plan, takeover = self.plan, None
        if container := self.node.settings.llama_adopted:
            from llamaops.operations.takeover import Takeover

            self.takeover = Takeover(self.run, self.node, self.change, container)
            takeover = self.takeover.plan_release()
        if takeover:  # the hand-built profiles are saved first, so they may be replaced
            plan = plans.for_node(self.node, self.change.desired, self.secrets, force=True)
        found.release_plan = takeover or self._plan_release()
        found.last_known = found.release_plan.last_known
        for note in found.release_plan.notes:
            self.run.say(self.node, "note", note)
        for text, hint in reminders.for_deploy(self.node, self.secrets, found.release_plan):
            self.run.say(self.node, "note", text, (hint,))
        if found.release_plan.is_first and (record := served.path(self.node)).is_file():
            text = f"it gets what it last served, from {shown(record)}"
            hint = "To use the profile and build that the inventory names, delete that file."
            self.run.say(self.node, "note", text, (hint,))
        resources = check(self.run, self.node, self._node_plan(plan, found.release_plan))
        if takeover:  # the old profiles go to release 0 whole, so their diffs would only be noise
            configs = f"{self.node.settings.llama_dir}/configs/"
            resources = [
                replace(it, new=it.new or it.label.startswith(configs)) for it in resources
            ]
        found.outcomes[self.node.name] = resources + found.release_plan.outcomes
        if any_differ(found.outcomes[self.node.name]):
            self.undoing = stale.warn(self.run, self.node, self.deployment)
            if schedule := self.node.settings.llama_auto_upgrade:
                self.run.on(self.node).call(systemd.check_calendar, schedule, "llama_auto_upgrade")

    def _apply_host(self, host: Host, done: Deployed) -> None:
        if any_differ(done.outcomes[host.name]):
            outcomes = converge(self.run, host, self.driver_plan, "deploy")
            # A dynamic major number is known only now that its module is loaded.
            entries = plans.for_passthrough(self.node, self._facts(host, may_start=True))
            done.outcomes[host.name] = outcomes + converge(self.run, host, entries, "deploy")
        self._report_unchanged(host, done.outcomes[host.name])

    def _apply_node(self, done: Deployed, guest_started: bool) -> None:
        outcomes = done.outcomes[self.node.name]
        if any_differ(outcomes):
            outcomes = self._change_node(done)
            stale.record(self.run, self.node, self.deployment)
        done.outcomes[self.node.name] = outcomes
        self._report_unchanged(self.node, outcomes)
        # A reload of systemd can take the GPU from a running container.
        is_disturbed = guest_started or any(change.reloads for change in done.changes)
        if not done.health and (
            is_disturbed or (done.release_plan and done.release_plan.is_unverified)
        ):
            from llamaops.agent.commands import healthcheck

            health = self.run.on(self.node).call(healthcheck.verify)
            done.health = require_healthy(self.node, health, has_changed=bool(done.changes))
            done.endpoint = self.run.on(self.node).call(endpoint.current)

    def _change_node(self, done: Deployed) -> list[Outcome]:
        from llamaops.operations import upload
        from llamaops.operations.change import launch

        if done.release_plan and done.release_plan.profile in self.node.folder.profiles():
            upload.send(
                self.run,
                self.node,
                profiles.named(self.node.folder, done.release_plan.profile).uploads,
            )
        outcomes = self.takeover.perform(self.secrets) if self.takeover else []
        agent, (plan, key) = self.run.on(self.node), plans.key_apart(self.node, self.plan)
        agent.call(access.drop_unused_keys, for_agent.node_settings(self.node))
        key_outcomes = check(self.run, self.node, key)
        outcomes += converge(
            self.run, self.node, self._node_plan(plan, done.release_plan), "deploy"
        )
        stale.record(self.run, self.node, self.deployment, with_key=False)
        if self.takeover:
            self.takeover.finish()
            done.is_first = self.takeover.is_due
        done.release_plan = self._plan_release()
        if any_differ(done.release_plan.outcomes):
            released = launch(self.run, self.node, self.change)
            done.health, outcomes = released.health, outcomes + released.outcomes
            done.waited = released.waited
            done.endpoint, done.is_first = released.endpoint, released.release == 1
        else:
            outcomes += done.release_plan.outcomes
            agent.call(release_files.refresh_configs)
        converge(
            self.run, self.node, key, "deploy"
        )  # the key is deployed by now, but its file's mode may differ
        return outcomes + key_outcomes

    def _report_unchanged(self, host: Host, outcomes: list[Outcome]) -> None:
        if unchanged := sum(not outcome.differences for outcome in outcomes):
            self.run.say(host, "ok", counted(unchanged, "resource"))


def require_healthy(node: Host, health: Health, *, has_changed: bool = True) -> Health:
    if (verdict := health.verdict).name not in ("ok", "stopped"):
        cause = f"the server is {verdict}"
        code = Exit.UNHEALTHY if has_changed and not verdict.healthy else Exit.CHECK_FAILED
        raise Failure(code, Problem(node.name, cause, health.fix or "Run doctor."))
    return health
