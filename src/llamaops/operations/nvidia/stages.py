"""The stages of `provision` for NVIDIA's cards: the driver, a guest's libraries and the toolkit."""

from dataclasses import replace

from llamaops.agent.errors import Failure, Problem, refusal
from llamaops.agent.gpu.nvidia import driver, toolkit
from llamaops.agent.gpu.nvidia.cards import Module
from llamaops.agent.gpu.nvidia.driver import DriverFacts, DriverPlan
from llamaops.agent.proxmox import passthrough
from llamaops.agent.proxmox import pve as proxmox
from llamaops.agent.resources.base import Outcome
from llamaops.agent.resources.converge import Plan
from llamaops.agent.resources.services import Package
from llamaops.agent.system import secure_boot
from llamaops.config import nvidia, plans
from llamaops.config.inventory import Host
from llamaops.operations import reboot
from llamaops.operations.converge import any_differ, check
from llamaops.operations.nvidia.upgrade import DriverUpgrade
from llamaops.operations.run import Run
from llamaops.operations.stages import Provisioned, Stages


class NvidiaStages(Stages):
    in_a_guest = ("NVIDIA's libraries and container toolkit",)

    def __init__(self, run: Run, node: Host, done: Provisioned, *, upgrades: bool) -> None:
        super().__init__(run, node, done)
        # A container that has no lxc_host is on a machine that we do not manage.
        self.machine = self.host or (None if self.is_a_container() else node)
        self.upgrades = upgrades
        self.upgrade: DriverUpgrade | None = None
        self._packages = Plan((), {})
        if upgrades and not self.machine:
            raise refusal(node.name, "is a container, and its host has the driver", "Set lxc_host.")

    def obstacles(self) -> list[Problem]:
        if not (machine := self.machine):
            return []
        try:
            found, driver_plan = self._read(machine)
            if self.upgrades and (module := _newer(machine, found, driver_plan)):
                self.upgrade, driver_plan = (
                    DriverUpgrade(self, machine, found, module),
                    DriverPlan(module),
                )
        except Failure as failure:
            return [replace(it, place=it.place or machine.name) for it in failure.problems]
        plan = nvidia.for_driver(machine, found, driver_plan)
        steps = tuple(step for step in plan.steps if isinstance(step.resource, Package))
        self._packages = Plan(steps, {})
        problems = self.run.on(machine).call(secure_boot.obstacles) if driver_plan.install else []
        problems += self.upgrade.obstacles() if self.upgrade else []
        return [it.at(machine.name) for it in problems]

    def needs_host_packages(self) -> bool:
        outcomes = check(self.run, self.machine, self._packages) if self.machine else []
        return any_differ([it for it in outcomes if "headers" in it.label])

    def preview_driver(self) -> None:
        if not (machine := self.machine):
            return
        found, driver_plan = self._read(machine)
        self.check(machine, nvidia.for_driver(machine, found, driver_plan))
        self.check(machine, self._plan_device_files(machine, found, driver_plan))
        self.done.reboot = driver_plan.reboot
        if self.upgrade:
            self.upgrade.note_other_containers()
            self.done.outcomes[machine.name].append(self.upgrade.outcome())
        if (module := driver_plan.install) and driver_plan.reboot:  # its role waits for the reboot
            step = f"install {module} after the reboot"
            consent = f"install the NVIDIA driver {module.version}"
            self.done.outcomes[machine.name].append(Outcome("NVIDIA driver", (step,), consent))
        if driver_plan.install or driver_plan.reboot or self.upgrade or not found.loaded:
            self.done.skipped = "the driver is not loaded yet"

    def other_disruptions(self, *, may_reboot: bool) -> list[str]:
        actions = []
        changes_driver = any(it.label == "NVIDIA driver" for it in self.done.changes)
        if self.machine and may_reboot and (self.done.reboot or changes_driver):
            action = reboot.announce(self.run, self.machine, self.node)
            actions.append(action if self.done.reboot else f"{action}, if the new driver needs it")
        for other in (
            it for it in (self.upgrade.guests if self.upgrade else ()) if it.name != self.node.name
        ):
            actions.append(f"provision {other.name} too, which may restart it or its Docker")
        if self.done.skipped:
            actions += ["install NVIDIA's libraries in the guest"] * self.is_a_container()
        elif restart := _docker_restart(self._read_guest()):
            actions.append(restart)
        return actions

    def apply_driver(self, *, may_reboot: bool) -> list[Host]:
        if not self.machine:
            return []
        others = self.upgrade.apply(self._packages) if self.upgrade else []
        self._install(self.machine, may_reboot=may_reboot)
        return others

    def plan_guest(self) -> Plan:
        return self._plan_guest(self._read_guest())

    def apply_guest(self) -> None:
        found = self._read_guest()
        if restart := _docker_restart(found):
            self.run.operator.require_consent(self.node.name, restart)
        self.converge(self.inside, self._plan_guest(found))

    def _install(self, machine: Host, *, may_reboot: bool) -> None:
        found, driver_plan = self._read(machine)
        self.converge(machine, nvidia.for_driver(machine, found, driver_plan))
        if driver_plan.install and not driver_plan.reboot:
            found, driver_plan = self._read(machine)
        if not driver_plan.reboot:
            self.converge(machine, self._plan_device_files(machine, found, driver_plan))
        elif may_reboot:
            reboot.host(self.run, machine, self.node)
            self._install(machine, may_reboot=False)
        else:
            self.done.reboot = driver_plan.reboot

    def _read(self, machine: Host) -> tuple[DriverFacts, DriverPlan]:
        found, given = self.run.on(machine).call(driver.facts), machine.settings
        return found, driver.decide(found, given.nvidia_driver_version, given.nvidia_module_type)

    def _plan_device_files(
        self, machine: Host, found: DriverFacts, driver_plan: DriverPlan
    ) -> Plan:
        nodes = plans.for_driver(machine, self.run.inventory.guests_of(machine))
        return nodes + nvidia.for_persistence(machine, found, driver_plan)

    def _read_guest(self) -> toolkit.GuestFacts:
        if not (found := self.run.on(self.inside).call(toolkit.facts)).module:
            raise refusal(self.node.name, "its host has no NVIDIA module loaded", "Set lxc_host.")
        return found

    def _plan_guest(self, found: toolkit.GuestFacts) -> Plan:
        """NVIDIA's mount hook gives a guest the host's own libraries, so it needs none."""
        vmid = self.node.settings.lxc_vmid or 0
        config = self.host and self.run.on(self.host).call(proxmox.facts, vmid, ()).config
        needs_libraries = self.is_a_container() and not (config and passthrough.has_hook(config))
        return nvidia.for_guest(self.node, found, in_container=needs_libraries)


def _docker_restart(found: toolkit.GuestFacts) -> str:
    is_needed = found.containers and not found.has_toolkit
    return f"restart Docker, and with it {found.containers} containers" if is_needed else ""


def _newer(machine: Host, found: DriverFacts, driver_plan: DriverPlan) -> Module | None:
    """Return the inventory's driver, if another one is installed and works."""
    if driver_plan.install or driver_plan.reboot or not found.installed:
        return None
    given = machine.settings
    flavour = given.nvidia_module_type or found.installed.flavour
    wanted = driver.choose(found, given.nvidia_driver_version, flavour)
    return None if wanted == found.installed else wanted
