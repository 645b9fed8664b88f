"""On the Proxmox host: the node's container, seen from outside."""

import re

from ..proxmox import config, guest, passthrough, pve
from .check import DEPLOY, PROVISION, Check, Link, Subject
from .gpu_host import nodes

_ALLOW = "lxc.cgroup2.devices.allow"


def _passthrough(subject: Subject) -> Link:
    if not config.path(subject.vmid).exists():
        return Link(f"there is no container {subject.vmid}", PROVISION, "down")
    facts = pve.facts(subject.vmid, subject.devices)
    plan = passthrough.plan(facts.config, facts.devices)
    if plan.entries or plan.mounts:
        return Link(f"{subject.vmid}.conf lacks {', '.join(plan.lacking)}", DEPLOY, "gpu-lost")
    if plan.allows and not facts.config.is_on("unprivileged"):  # rules bind a privileged guest only
        return Link(_stale(subject, facts, plan), DEPLOY, "gpu-lost")
    return Link(f"{subject.vmid}.conf passes the GPU through, with {plan.style} entries")


def _fixed_major(subject: Subject) -> Link:
    facts = pve.facts(subject.vmid, subject.devices)
    plan = passthrough.plan(facts.config, facts.devices)
    if plan.style == "dev":
        return Link("devN entries follow a major that moves")
    if not facts.config.is_on("unprivileged"):
        outlook = "UVM's can move at any boot, and the card is then blocked"
    else:
        outlook = "that is fragile, though it blocks nothing while the guest is unprivileged"
    detail = (
        _stale(subject, facts, plan) if plan.allows else f"{subject.vmid}.conf names a fixed major"
    )
    fix = f"Remove the NVIDIA `lxc.` lines from {config.path(subject.vmid)}; deploy then adds devN entries."
    return Link(f"{detail}; {outlook}", fix, severity="advice", where="host")


def _stale(subject: Subject, facts: pve.Facts, plan: passthrough.Passthrough) -> str:
    old = [
        f"`{_ALLOW}: {rule}`"
        for rule in facts.config.raw(_ALLOW)
        if any(re.search(rf"\b{major}:", rule) for major in plan.unused_majors)
    ]
    lacks = f"does not allow {' or '.join(plan.allows)}, which the GPU has now"
    return f"{subject.vmid}.conf {lacks}" + (f", and has {' and '.join(old)}" if old else "")


def _autostart(subject: Subject) -> Link:
    if not config.path(subject.vmid).exists() or config.ContainerConfig.read(subject.vmid).is_on(
        "onboot"
    ):
        return Link("onboot is set")
    fix = f"Run `pct set {subject.vmid} --onboot 1`."
    return Link("onboot is not set", fix, severity="reboot", where="host")


def _guest(subject: Subject) -> Link:
    if guest.init_pid(subject.vmid):
        return Link(f"{subject.vmid} is running")
    due = config.ContainerConfig.read(subject.vmid).is_on("onboot")
    why = ", though onboot is set: Proxmox does not retry a start that has failed" * due
    return Link(f"{subject.vmid} is stopped{why}", DEPLOY, "down")


def _guest_nodes(subject: Subject) -> Link:
    return nodes(guest.device_states(subject.vmid, subject.devices))


CHECKS = (
    Check("passthrough", "container config", _passthrough),
    Check("fixed major", "container config", _fixed_major, "extra"),
    Check("autostart", "container config", _autostart, foresees=True),
    Check("guest", "guest nodes", _guest),
    Check("guest device nodes", "guest nodes", _guest_nodes),
)
