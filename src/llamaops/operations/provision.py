"""`provision`: the host's driver, the container, and all that the node needs before a deploy."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from llamaops.agent.commands import healthcheck
from llamaops.agent.doctor import check_runner
from llamaops.agent.errors import Exit, Failure, Problem, refusal, refuse_if_any
from llamaops.agent.gpu.kind import Found
from llamaops.agent.proxmox import creation, guest, network, preflight, sizing
from llamaops.agent.proxmox import pve as proxmox
from llamaops.agent.proxmox.config import ContainerConfig
from llamaops.agent.resources.converge import Plan
from llamaops.agent.state import lock, releases
from llamaops.agent.system import systemd
from llamaops.config import for_agent, plans, provisioning
from llamaops.config.inventory import Host
from llamaops.operations.deploy import require_healthy
from llamaops.operations.nvidia.stages import NvidiaStages
from llamaops.operations.run import Run
from llamaops.operations.stages import Provisioned, Stages
from llamaops.remote import hostkeys
from llamaops.remote.target import resolve


class Provision:
    """Each stage starts from facts, so an interrupted run can simply be repeated."""

    def __init__(
        self, run: Run, node: Host, *, may_reboot: bool, upgrade_driver: bool = False
    ) -> None:
        self.run, self.node, self.host = run, node, run.inventory.host_of(node)
        refuse_if_any(it for host in (self.host, node) if host for it in host.provision_problems)
        self.may_reboot, self.gpu = may_reboot, for_agent.gpu(node)
        self.vmid, self.done = node.settings.lxc_vmid or 0, Provisioned()
        self.stages = Stages(run, node, self.done)
        if self.gpu.installs_driver:
            self.stages = NvidiaStages(run, node, self.done, upgrades=upgrade_driver)
        elif upgrade_driver:
            cause = "has no driver that llamaops installs"
            raise refusal(node.name, cause, "Leave out --upgrade-driver.")

    def preview(self) -> Provisioned:
        """Return what would change, as far as that can be seen yet. This writes nothing on any host."""
        return self._look(self._preflight())

    def apply(self, show_plan: Callable[[Provisioned], None] | None = None) -> Provisioned:
        """Show the whole plan and ask once. After that, nobody is needed."""
        self.run.on(self.host or self.node).call(lock.wait_until_free, "change")
        container = self._preflight()
        is_new = bool(self.done.skipped)
        self._look(container)
        if show_plan:
            show_plan(self.done)
        actions = self._disruptions(is_new=is_new)
        self.done.outcomes, self.done.reboot, self.done.skipped = {}, "", ""
        new = f"create container {self.vmid}" if is_new else ""
        with self.run.operator.agreed_to(self.node.name, actions, new):
            return self._apply(container)

    def _look(self, container: Plan) -> Provisioned:
        self.stages.preview_driver()
        if self.host:
            self._preview_container(self.host, container)
        if self.done.skipped:
            basics = ("the card's device files",) * self.gpu.has_card + ("Python",)
            self.done.later = (*basics * bool(self.host), *self.stages.in_a_guest, "Docker")
        else:
            self.run.on(self.stages.inside).call(systemd.wait_for_boot)
            self.stages.check(self.stages.inside, self.stages.plan_guest())
        return self.done

    def _disruptions(self, *, is_new: bool) -> list[str]:
        actions = [it.disruption for it in self.done.changes if it.disruption]
        actions += self.stages.other_disruptions(may_reboot=self.may_reboot)
        if self.done.skipped and not is_new and self._runs():
            what = f"container {self.vmid} or its Docker" if self.host else "Docker"
            actions.append(f"restart {what}, if that turns out to be needed")
        return list(dict.fromkeys(actions))

    def _runs(self) -> bool:
        return not self.host or bool(self.run.on(self.host).call(guest.init_pid, self.vmid))

    def _apply(self, container: Plan) -> Provisioned:
        others = self.stages.apply_driver(may_reboot=self.may_reboot)
        if self.done.reboot:
            return self.done
        if self.host:
            self._apply_container(self.host, container)
        self._apply_guest()
        self._verify()
        for other in others:
            self.done.outcomes[other.name] = (
                Provision(self.run, other, may_reboot=False).apply().changes
            )
        return self.done

    def _preflight(self) -> Plan:
        """Refuse with all that is in the way, before any change. Return the container's plan."""
        problems, plan = self.stages.obstacles(), Plan((), {})
        if self.host:
            try:
                existing = self._existing_container(self.host)
                problems += self._host_obstacles(self.host, existing)
                plan = provisioning.for_container(self.host, self.node, existing)
            except Failure as failure:
                if failure.code != Exit.REFUSED:
                    raise
                problems += failure.problems
        refuse_if_any(problems)
        return plan

    def _existing_container(self, host: Host) -> ContainerConfig | None:
        """Read the container, and name each of its settings that stays unlike the inventory's."""
        name = provisioning.hostname(self.node)
        if not (existing := self.run.on(host).call(creation.existing, self.vmid, name)):
            self.done.skipped = "its container does not exist yet"
            return None
        for key, size in provisioning.sizes(self.node).items():
            if size < (has := sizing.size_of(existing, key)):
                text = f"keeps its {key} of {has:g}, since nothing is ever reduced"
                self.run.say(host, "note", f"container {self.vmid} {text}")
        if net0 := network.differing(existing, provisioning.chosen_network(self.node)):
            text = (
                f"container {self.vmid} keeps a network that is not the inventory's. To change it:"
            )
            self.run.say(host, "note", text, (f"pct set {self.vmid} --net0 {shlex.quote(net0)}",))
        return existing

    def _host_obstacles(self, host: Host, existing: ContainerConfig | None) -> list[Problem]:
        given, options = self.node.settings, provisioning.container_options(self.node, existing)
        before = sizing.size_of(existing, "memory") if existing and "memory" in options else 0
        wanted = preflight.Wanted(
            Found(self.gpu.name, self.gpu.devices),
            self.stages.needs_host_packages(),
            options,
            more_memory=int(int(options.get("memory", 0)) - before) * 2**20,
            insists_on_memory=given.lxc_memory_mib is not None,
            template=given.lxc_template,
            template_storage=given.lxc_template_storage,
        )
        found = self.run.on(host).call(preflight.obstacles, wanted)
        if self.gpu.has_card and not self.gpu.installs_driver:
            found += self._failed_checks(host, ["card", "host device nodes"])
        return [problem.at(host.name) for problem in found]

    def _preview_container(self, host: Host, container: Plan) -> None:
        self.stages.check(host, container)
        if self.done.skipped:
            return
        facts = self.run.on(host).call(proxmox.facts, self.vmid, self.gpu.devices)
        self.stages.check(host, plans.for_passthrough(self.node, facts))
        if not facts.guest_running:
            self.done.skipped = "it is stopped"
        elif self.stages.check(host, provisioning.for_python(self.node)):
            self.done.skipped = "it has no Python yet"

    def _apply_container(self, host: Host, container: Plan) -> None:
        before = self.run.on(host).call(guest.init_pid, self.vmid)
        self.stages.converge(host, container)
        facts = self.run.on(host).call(proxmox.facts, self.vmid, self.gpu.devices, True)
        self.stages.converge(host, plans.for_passthrough(self.node, facts))
        if self.run.on(host).call(guest.init_pid, self.vmid) != before:  # it has just started
            self.run.on(host).call(guest.await_network, self.vmid)
        with self._network_explained():
            self.stages.converge(host, provisioning.for_python(self.node))
        if not self.node.through_pct:
            keys = self.run.on(host).call(guest.host_keys, self.vmid)
            if file := hostkeys.learn(resolve(self.node.target), keys):
                text = f"its SSH host key, read through {host.name}, to {file}"
                self.run.say(self.node, "added", text)

    def _apply_guest(self) -> None:
        self.run.leave(self.stages.inside)  # a restart may have ended an earlier session
        agent = self.run.on(self.stages.inside)
        agent.call(systemd.wait_for_boot)
        agent.call(lock.wait_until_free, "change")
        with self._network_explained():
            self.stages.apply_guest()
        self.run.leave(self.stages.inside)

    @contextmanager
    def _network_explained(self) -> Iterator[None]:
        """A guest with no address or no DNS shows only as a download that fails."""
        try:
            yield
        except Failure as failure:
            if not self.host or failure.code != Exit.CHECK_FAILED:
                raise
            trouble = self.run.on(self.host).call(guest.network_trouble, self.vmid)
            raise Failure(failure.code, *failure.problems, *filter(None, [trouble])) from None

    def _verify(self) -> None:
        agent = self.run.on(self.node)  # this also proves that the inventory's own route works
        names = check_runner.boot_order(
            for_agent.check_context(self.node), check_runner.BELOW_THE_STACK
        )
        if problems := self._failed_checks(self.node, names):
            raise Failure(Exit.CHECK_FAILED, problems[0].at(self.node.name))
        release = agent.call(releases.current)
        if self.done.changes and release:
            self.done.health = require_healthy(self.node, agent.call(healthcheck.start_and_verify))

    def _failed_checks(self, host: Host, names: list[str]) -> list[Problem]:
        context = for_agent.check_context(self.node)
        results = self.run.on(host).call(check_runner.run_checks, context, names, "strict")
        return [Problem("", it.detail, it.fix) for it in results.values() if it.fix]
