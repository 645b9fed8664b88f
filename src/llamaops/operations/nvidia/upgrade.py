"""`provision --upgrade-driver`: replacing a working driver, with every node of its host stopped."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from llamaops.agent.commands import server_control
from llamaops.agent.errors import Problem
from llamaops.agent.gpu.nvidia import driver
from llamaops.agent.gpu.nvidia.cards import Module
from llamaops.agent.gpu.nvidia.devices import CONTROL
from llamaops.agent.proxmox import guest
from llamaops.agent.proxmox import pve as proxmox
from llamaops.agent.resources.base import Outcome
from llamaops.agent.resources.converge import Plan
from llamaops.config import nvidia
from llamaops.config.for_agent import operator_name
from llamaops.config.inventory import Host
from llamaops.operations import reboot
from llamaops.operations.stages import Stages


class DriverUpgrade:
    def __init__(
        self, stages: Stages, machine: Host, found: driver.DriverFacts, module: Module
    ) -> None:
        self.stages, self.run, self.machine = stages, stages.run, machine
        self.found, self.module = found, module
        guests = self.run.inventory.guests_of(machine)
        self.guests = [it for it in guests if it.settings.llama_gpu == "nvidia" and self._runs(it)]

    def obstacles(self) -> list[Problem]:
        agent = self.run.on(self.machine)
        if agent.call(driver.is_packaged):
            return [Problem("", "the driver came from apt", "Upgrade it with apt, and reboot.")]
        ours = {pid for it in self.guests for pid in agent.call(guest.pids, _vmid(it))}
        ours |= set() if self.stages.host else set(agent.call(server_control.pids))
        users = agent.call(driver.other_users, tuple(ours))
        hint = "Stop these processes, or the guests that they run in."
        return [Problem("", "others use the driver", hint, tuple(users))] if users else []

    def outcome(self) -> Outcome:
        names = " and ".join(it.name for it in self.guests) or "the server"
        action = f"replace the NVIDIA driver with {self.module.version}, and stop {names} meanwhile"
        return Outcome("NVIDIA driver", (f"{self.found.installed} -> {self.module}",), action)

    def apply(self, packages: Plan) -> list[Host]:
        """Replace the driver. Return the other nodes, whose libraries must follow."""
        for node in self.guests:
            reboot.refuse_if_locked(self.run, node)
        self.stages.converge(self.machine, packages)
        with self._stopped():
            plan = nvidia.for_driver(self.machine, self.found, driver.DriverPlan(self.module))
            self.stages.converge(self.machine, plan)
        return [node for node in self.guests if node.name != self.stages.node.name]

    @contextmanager
    def _stopped(self) -> Iterator[None]:
        """Stop all that uses the driver, and start it again even if the installer fails."""
        agent = self.run.on(self.machine)
        for node in self.guests:
            self.run.on(node).call(server_control.let_requests_finish)
        with ExitStack() as undo:
            for node in self.guests:
                self.run.say(node, "stopping", "while the driver is replaced")
                self.run.leave(node)
                undo.callback(self._start, node)
                agent.call(guest.shut_down, _vmid(node))
            if not self.stages.host and agent.call(server_control.pids):
                agent.call(server_control.stop, operator_name(), False)
                undo.callback(agent.call, server_control.allow_start)
            yield

    def _start(self, node: Host) -> None:
        if not self._runs(node):
            self.run.on(self.machine).call(guest.start_or_restart, _vmid(node))
        self.run.rejoin(node)

    def note_other_containers(self) -> None:
        configs = self.run.on(self.machine).call(proxmox.containers) if self.stages.host else {}
        ours = {str(_vmid(node)) for node in self.guests}
        for vmid in (it for it in configs.keys() - ours if CONTROL in configs[it].text):
            text = (
                f"container {vmid} has the card too, and will need libraries {self.module.version}"
            )
            self.run.say(self.machine, "note", text)

    def _runs(self, node: Host) -> bool:
        return bool(self.run.on(self.machine).call(guest.init_pid, _vmid(node)))


def _vmid(node: Host) -> int:
    return node.settings.lxc_vmid or 0
