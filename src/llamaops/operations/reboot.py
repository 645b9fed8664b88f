"""Rebooting a host or a guest, with consent."""

from llamaops.agent import clock
from llamaops.agent.errors import Exit, Failure
from llamaops.agent.progress import counted
from llamaops.agent.proxmox import guest
from llamaops.agent.proxmox import pve as proxmox
from llamaops.agent.state import lock
from llamaops.agent.system import systemd
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


def announce(run: Run, target: Host, node: Host) -> str:
    """Say what a reboot would stop, and return it as an action to ask about. Refuse if a change runs."""
    refuse_if_locked(run, target)
    others = []
    if target is not node:
        for sibling in run.inventory.guests_of(target):
            if run.on(target).call(guest.init_pid, sibling.settings.lxc_vmid or 0):
                _refuse_if_locked_inside(run, sibling)
        others = run.on(target).call(proxmox.other_guests, node.settings.lxc_vmid or 0)
    if others:
        run.say(target, "note", "these guests will stop too:", tuple(others))
    stop = f", which stops {counted(len(others), 'other guest')}" if others else ""
    return f"reboot {target.name}{stop}"


def host(run: Run, target: Host, node: Host) -> None:
    """Reboot a Proxmox host, or a node that is a machine of its own."""
    run.operator.require_consent(target.name, announce(run, target, node))
    run.say(target, "rebooting", "the host")
    old_boot = run.on(target).call(clock.boot_id)
    run.on(target).call(systemd.reboot)
    run.close()
    for node_there in run.inventory.guests_of(target):
        run.drop_master(node_there)
    run.say(target, "rebooted", f"its boot ID is now {run.rejoin(target, old_boot)}")


def container(run: Run, through: Host, node: Host) -> None:
    vmid = node.settings.lxc_vmid or 0
    if run.on(through).call(guest.init_pid, vmid):
        refuse_if_locked(run, node)
    run.operator.require_consent(node.name, f"reboot {node.name}")
    run.say(node, "rebooting", "the guest")
    run.leave(node)
    run.on(through).call(guest.start_or_restart, vmid)


def refuse_if_locked(run: Run, machine: Host) -> None:
    if holder := run.on(machine).call(lock.holder, "change"):
        raise lock.locked_error(holder, machine.name)


def _refuse_if_locked_inside(run: Run, node: Host) -> None:
    try:
        refuse_if_locked(run, node)
    except Failure as failure:
        if failure.code != Exit.UNREACHABLE:  # a guest with no agent yet has no change under way
            raise
