"""`provision`: the host's driver, the container, and all that the node needs before a deploy."""

from dataclasses import dataclass

from llamaops.agent.commands import healthcheck
from llamaops.agent.doctor import check_runner
from llamaops.agent.doctor.check import CheckContext
from llamaops.agent.errors import Exit, Failure, Problem, refusal, refuse_if_any
from llamaops.agent.gpu.nvidia import driver, toolkit
from llamaops.agent.proxmox import creation, guest, passthrough, sizing
from llamaops.agent.proxmox import pve as proxmox
from llamaops.agent.resources.base import Outcome
from llamaops.agent.resources.converge import Plan
from llamaops.agent.state import lock, releases
from llamaops.agent.system import systemd
from llamaops.config import briefing, plans, provisioning
from llamaops.config.inventory import Host
from llamaops.operations import reboot
from llamaops.operations.converge import any_differ, check, converge
from llamaops.operations.deploy import Deployed, require_healthy
from llamaops.operations.run import Run
from llamaops.remote import hostkeys
from llamaops.remote.target import resolve


@dataclass
class Provisioned(Deployed):
    reboot: str = ""  # why the host must be rebooted before the rest can be done


class Provision:
    """The stages of `provision`.

    Each starts from facts, so an interrupted run can simply be repeated.
    """

    def __init__(self, run: Run, node: Host, *, may_reboot: bool) -> None:
        self.run, self.node, self.host = run, node, run.inventory.host_of(node)
        refuse_if_any(it for host in (self.host, node) if host for it in host.provision_problems)
        self.may_reboot = may_reboot
        self.vmid, self.done = node.settings.lxc_vmid or 0, Provisioned()
        # Through the host, since a new guest's address may not be known to the network yet.
        self.inside = node.by_way_of_pct() if self.host else node

    def preview(self) -> Provisioned:
        """Return what would change, as far as that can be seen yet. This writes nothing on any host."""
        container = self._plan_container(self.host) if self.host else None
        if self._has_the_card():
            self._preview_driver(self.host or self.node)
        if self.host and container:
            self._preview_container(self.host, container)
        if not self.done.skipped:
            self._check(self.inside, self._plan_guest(self._read_guest()))
        return self.done

    def apply(self) -> Provisioned:
        parts = (
            f"container {self.vmid}, its GPU libraries" if self.host else "the container toolkit"
        )
        self.run.say(
            self.node, "plan", f"check the GPU driver, {parts} and Docker; set up what is missing"
        )
        self.run.on(self.host or self.node).call(lock.wait_until_free, "change")
        container = self._plan_container(self.host) if self.host else None
        if self._has_the_card():
            self._apply_driver(self.host or self.node)
        if self.done.reboot:
            return self.done
        if self.host and container:
            self._apply_container(self.host, container)
        self._apply_guest()
        self._verify()
        return self.done

    def _has_the_card(self) -> bool:
        """Say whether we manage the machine with the card. We do not if a container has no lxc_host."""
        return bool(self.host) or not self._is_a_container()

    def _is_a_container(self) -> bool:
        return bool(self.host) or self.run.on(self.node).call(systemd.in_container)

    def _plan_container(self, host: Host) -> Plan:
        """Plan the container. This comes first, so that a taken ID or a missing key changes nothing."""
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
                    f"container {self.vmid} keeps its {key} of {has:g}, since nothing is ever reduced",
                )
        return provisioning.for_container(self.node, existing)

    def _preview_driver(self, host: Host) -> None:
        found, driver_plan = self._read_driver(host)
        self._check(host, provisioning.for_driver(host, found, driver_plan))
        self._check(host, self._plan_device_files(host, found, driver_plan))
        self.done.reboot = driver_plan.reboot
        if (module := driver_plan.install) and found.nouveau:  # its role waits for the reboot
            step, consent = (
                f"install {module} after the reboot",
                f"install the NVIDIA driver {module.version}",
            )
            self.done.outcomes[host.name].append(Outcome("NVIDIA driver", (step,), consent))
        if driver_plan.install or driver_plan.reboot or not found.loaded:
            self.done.skipped = "the driver is not loaded yet"

    def _apply_driver(self, host: Host) -> None:
        found, driver_plan = self._read_driver(host)
        if driver_plan.install:
            self._ask(host, f"install the NVIDIA driver {driver_plan.install.version}")
        self._converge(host, provisioning.for_driver(host, found, driver_plan))
        if driver_plan.install and not driver_plan.reboot:
            found, driver_plan = self._read_driver(host)
        if not driver_plan.reboot:
            self._converge(host, self._plan_device_files(host, found, driver_plan))
        elif self.may_reboot:
            reboot.host(self.run, host, self.node)
            self.may_reboot = False
            self._apply_driver(host)
        else:
            self.done.reboot = driver_plan.reboot

    def _read_driver(self, host: Host) -> tuple[driver.DriverFacts, driver.DriverPlan]:
        found, given = self.run.on(host).call(driver.facts), host.settings
        return found, driver.decide(found, given.nvidia_driver_version, given.nvidia_module_type)

    def _plan_device_files(
        self, host: Host, found: driver.DriverFacts, driver_plan: driver.DriverPlan
    ) -> Plan:
        nodes = plans.for_driver(host, self.run.inventory.guests_of(host))
        return nodes + provisioning.for_persistence(host, found, driver_plan)

    def _preview_container(self, host: Host, container: Plan) -> None:
        self._check(host, container)
        if self.done.skipped:
            return
        facts = self._facts(host)
        self._check(host, plans.for_passthrough(self.node, facts))
        if not facts.guest_running:
            self.done.skipped = "it is stopped"
        elif self._check(host, provisioning.for_python(self.node)):
            self.done.skipped = "it has no Python yet"

    def _apply_container(self, host: Host, container: Plan) -> None:
        self._converge(host, container)
        self.done.skipped = ""
        self._converge(host, plans.for_passthrough(self.node, self._facts(host)))
        self._converge(host, provisioning.for_python(self.node))
        if not self.node.through_pct:
            keys = self.run.on(host).call(guest.host_keys, self.vmid)
            if file := hostkeys.learn(resolve(self.node.target), keys):
                self.run.say(
                    self.node, "added", f"its SSH host key, read through {host.name}, to {file}"
                )

    def _facts(self, host: Host) -> proxmox.ProxmoxFacts:
        return self.run.on(host).call(proxmox.facts, self.vmid, briefing.device_paths(self.node))

    def _read_guest(self) -> toolkit.GuestFacts:
        agent = self.run.on(self.inside)
        agent.call(systemd.wait_for_boot)
        if not (found := agent.call(toolkit.facts)).module:
            raise refusal(self.node.name, "its host has no NVIDIA module loaded", "Set lxc_host.")
        return found

    def _plan_guest(self, found: toolkit.GuestFacts) -> Plan:
        # NVIDIA's mount hook gives the guest the host's own libraries.
        has_hook = self.host is not None and passthrough.has_hook(self._facts(self.host).config)
        needs_libraries = self._is_a_container() and not has_hook
        return provisioning.for_guest(self.node, found, in_container=needs_libraries)

    def _apply_guest(self) -> None:
        agent = self.run.on(self.inside)
        agent.call(systemd.wait_for_boot)
        agent.call(lock.wait_until_free, "change")
        found = self._read_guest()
        if found.containers and not found.has_toolkit:
            self._ask(self.inside, f"restart Docker, and with it {found.containers} containers")
        self._converge(self.inside, self._plan_guest(found))
        self.run.leave(self.inside)

    def _verify(self) -> None:
        agent = self.run.on(self.node)  # this also proves that the inventory's own route works
        context = CheckContext(self.vmid, briefing.device_paths(self.node))
        *_, link = agent.call(
            check_runner.run_checks, context, ["driver", "docker"], "strict"
        ).values()
        if link.fix:
            raise Failure(Exit.CHECK_FAILED, Problem(self.node.name, link.detail, "Run doctor."))
        release = agent.call(releases.current)
        if self.done.changes and release:
            self.done.health = require_healthy(self.node, agent.call(healthcheck.start_and_verify))

    def _check(self, host: Host, plan: Plan) -> bool:
        """Return whether anything differs."""
        outcomes = check(self.run, host, plan)
        self.done.outcomes.setdefault(host.name, []).extend(outcomes)
        return any_differ(outcomes)

    def _converge(self, host: Host, plan: Plan) -> None:
        outcomes = converge(self.run, host, plan, "provision")
        self.done.outcomes.setdefault(host.name, []).extend(outcomes)

    def _ask(self, host: Host, action: str) -> None:
        self.run.operator.require_consent(host.name, action)
