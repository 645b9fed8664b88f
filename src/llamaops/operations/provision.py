"""`provision`: the host's driver, the container, and all that the node needs before a deploy."""

from dataclasses import dataclass

from llamaops.agent import checkup, lock, systemd
from llamaops.agent.checks import chain
from llamaops.agent.checks.link import Subject
from llamaops.agent.errors import Exit, Failure, Problem, refusal
from llamaops.agent.nvidia import driver, toolkit
from llamaops.agent.proxmox import creation, guest, sizing
from llamaops.agent.proxmox import host as proxmox
from llamaops.agent.release import record
from llamaops.agent.resources import converge
from llamaops.agent.resources.converge import Plan
from llamaops.config import plans, provisioning
from llamaops.config.inventory import Host
from llamaops.operations import reboot
from llamaops.operations.deploy import Deployed, require_healthy
from llamaops.operations.run import Run
from llamaops.remote import hostkeys
from llamaops.remote.target import resolve


@dataclass
class Provisioned(Deployed):
    reboot: str = ""  # why the host must be rebooted before the rest can be done


class Provision:
    """Each stage starts from facts, so a run that was cut short is simply run again."""

    def __init__(self, run: Run, node: Host, *, check: bool, may_reboot: bool) -> None:
        self.run, self.node, self.host = run, node, run.inventory.host_of(node)
        self.check, self.may_reboot = check, may_reboot
        self.vmid, self.done = node.settings.lxc_vmid or 0, Provisioned()

    def perform(self) -> Provisioned:
        first = self.host or self.node
        if not self.check:
            self.run.on(first).call(lock.await_free, "change")
        container = self._plan_container(self.host) if self.host else None
        in_container = bool(self.host) or self.run.on(self.node).call(systemd.in_container)
        if self.host or not in_container:
            self._driver(first)
        if self.done.reboot and not self.check:
            return self.done
        if self.host and container:
            self._container(self.host, container)
        if not self.done.skipped:
            self._guest(in_container)
        if not self.check:
            self._verify()
        return self.done

    def _plan_container(self, host: Host) -> Plan:
        """First of all, so that a taken ID or a missing key changes nothing."""
        agent = self.run.on(host)
        existing = agent.call(creation.existing, self.vmid, provisioning.hostname(self.node))
        if not existing:
            agent.call(creation.require_recent_proxmox)
            self.done.skipped = "its container does not exist yet"
        for key, size in provisioning.sizes(self.node).items():
            if existing and size < (has := sizing.size_of(existing, key)):
                self.run.say(
                    host,
                    "note",
                    f"container {self.vmid} keeps its {key} of {has:g}: nothing shrinks",
                )
        return provisioning.for_container(self.node, existing)

    def _driver(self, host: Host) -> None:
        found, course = self._look_at_driver(host)
        if course.install and not self.check:
            self._ask(host, f"install the NVIDIA driver {course.install.version}")
        self._stage(host, provisioning.for_driver(host, found, course))
        if course.install and not course.reboot and not self.check:
            found, course = self._look_at_driver(host)
        if course.reboot and self.may_reboot and not self.check:
            reboot.host(self.run, host, self.node)
            self.may_reboot = False
            return self._driver(host)
        self.done.reboot = course.reboot
        if not course.reboot or self.check:
            nodes = plans.for_driver(host, self.run.inventory.guests_of(host))
            self._stage(host, nodes + provisioning.for_persistence(host, found, course))
        if self.check and (course.install or course.reboot or not found.loaded):
            self.done.skipped = "the driver is not loaded yet"
        return None

    def _look_at_driver(self, host: Host) -> tuple[driver.Facts, driver.Course]:
        found, given = self.run.on(host).call(driver.facts), host.settings
        return found, driver.decide(found, given.nvidia_driver_version, given.nvidia_module_type)

    def _container(self, host: Host, container: Plan) -> None:
        self._stage(host, container)
        if self.done.skipped and self.check:
            return
        self.done.skipped = ""
        facts = self.run.on(host).call(proxmox.facts, self.vmid, plans.device_paths(self.node))
        self._stage(host, plans.for_passthrough(self.node, facts))
        if self.check and not facts.guest_running:
            self.done.skipped = "it is stopped"
        elif self._stage(host, provisioning.for_python(self.node)) and self.check:
            self.done.skipped = "it has no Python yet"
        elif not self.check and not self.node.through_pct:
            keys = self.run.on(host).call(guest.host_keys, self.vmid)
            if file := hostkeys.learn(resolve(self.node.target), keys):
                self.run.say(self.node, "learnt", f"its host key, through {host.name}, into {file}")

    def _guest(self, in_container: bool) -> None:
        """Through the host, since a new guest's address may not be known to the network yet."""
        inside = self.node.by_way_of_pct() if self.host else self.node
        agent = self.run.on(inside)
        agent.call(systemd.await_boot)
        if not self.check:
            agent.call(lock.await_free, "change")
        found = agent.call(toolkit.facts)
        if not found.module:
            raise refusal(self.node.name, "its host has no NVIDIA module loaded", "Set lxc_host.")
        if found.containers and not found.has_toolkit and not self.check:
            self._ask(inside, f"restart Docker, and with it {found.containers} containers")
        self._stage(inside, provisioning.for_guest(self.node, found, in_container=in_container))
        self.run.leave(inside)

    def _verify(self) -> None:
        agent = self.run.on(self.node)  # by the inventory's own route, which that proves
        subject = Subject(self.vmid, plans.device_paths(self.node))
        *_, link = agent.call(chain.walk, subject, ["driver", "docker"]).values()
        if link.fix:
            raise Failure(Exit.CHECK_FAILED, Problem(self.node.name, link.detail, "Run doctor."))
        release = agent.call(record.current)
        if self.done.changes and release:
            self.done.health = require_healthy(self.node, agent.call(checkup.revive))

    def _stage(self, host: Host, plan: Plan) -> bool:
        """Look, ask, and change. Returns whether anything differed."""
        agent = self.run.on(host)
        outcomes = agent.call(converge.check, plan)
        differs = any(outcome.differences for outcome in outcomes)
        if differs and not self.check:
            for outcome in outcomes:
                if outcome.disruption:
                    self._ask(host, outcome.disruption)
            outcomes = agent.call(
                converge.apply, plan, f"provision by {plans.operator_name()}", True
            )
        self.done.outcomes.setdefault(host.name, []).extend(outcomes)
        return differs

    def _ask(self, host: Host, action: str) -> None:
        self.run.operator.require_consent(host.name, action)
