"""What the stages of `provision` share, and the stages that depend on the kind of card."""

from dataclasses import dataclass

from llamaops.agent.errors import Problem
from llamaops.agent.resources.converge import Plan
from llamaops.agent.system import docker_setup, systemd
from llamaops.config import provisioning
from llamaops.config.inventory import Host
from llamaops.operations.converge import any_differ, check, converge
from llamaops.operations.deploy_result import Deployed
from llamaops.operations.run import Run


@dataclass
class Provisioned(Deployed):
    reboot: str = ""  # why the host must be rebooted before the rest can be done
    later: tuple[str, ...] = ()  # what is set up in a guest that cannot be checked yet


class Stages:
    """The stages for a card whose driver is in the kernel, and for a node that has no card."""

    in_a_guest: tuple[str, ...] = ()  # what they set up there beside Python and Docker, in words

    def __init__(self, run: Run, node: Host, done: Provisioned) -> None:
        self.run, self.node, self.done = run, node, done
        self.host = run.inventory.host_of(node)
        # Through the host, since a new guest's address may not be known to the network yet.
        self.inside = node.by_way_of_pct() if self.host else node

    def obstacles(self) -> list[Problem]:
        """Find what is in the way of the driver."""
        return []

    def needs_host_packages(self) -> bool:
        return False

    def preview_driver(self) -> None:
        """Add what `apply_driver` would change."""

    def other_disruptions(self, *, may_reboot: bool) -> list[str]:
        """Say what needs consent, and is not among the changes of a preview."""
        return []

    def apply_driver(self, *, may_reboot: bool) -> list[Host]:
        """Set up the driver. Return the other nodes that must now be provisioned too."""
        return []

    def plan_guest(self) -> Plan:
        return provisioning.for_docker(self.node, self.run.on(self.inside).call(docker_setup.facts))

    def apply_guest(self) -> None:
        self.converge(self.inside, self.plan_guest())

    def is_a_container(self) -> bool:
        return bool(self.host) or self.run.on(self.node).call(systemd.in_container)

    def check(self, host: Host, plan: Plan) -> bool:
        """Return whether anything differs."""
        outcomes = check(self.run, host, plan)
        self.done.outcomes.setdefault(host.name, []).extend(outcomes)
        return any_differ(outcomes)

    def converge(self, host: Host, plan: Plan) -> None:
        outcomes = converge(self.run, host, plan, "provision")
        self.done.outcomes.setdefault(host.name, []).extend(outcomes)
