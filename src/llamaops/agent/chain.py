"""The links of the boot order, from the host's kernel module to the node's container."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from . import server, settings
from .probe import gpu
from .probe.advice import next_step
from .probe.verdict import Verdict, VerdictName
from .progress import Reminder
from .proxmox import devices, guest, host, passthrough
from .release import record, stack
from .system import polling
from .systemd import await_boot, last_words, unit_state

DEPLOY = "Run deploy."
LONGEST_START = 3600  # the post-boot check ends by itself when a load stops advancing


@dataclass(frozen=True)
class Subject:
    vmid: int
    devices: tuple[str, ...]


@dataclass(frozen=True)
class Link:
    detail: str
    fix: str | None = None  # only a broken link has one
    verdict: VerdictName = "unknown"  # what a broken link makes of the server


def walk(subject: Subject, names: list[str]) -> dict[str, Link]:
    """Stops at the first broken link: what lies above it would only be noise."""
    await_boot()
    links = {}
    for name in names:
        links[name] = (ON_THE_HOST | ON_THE_NODE)[name](subject)
        if links[name].fix:
            break
    return links


def _modules(_: Subject) -> Link:
    for module in ("nvidia", "nvidia_uvm"):
        if not Path("/sys/module", module).is_dir():
            fix = "Run deploy. If the module does not load, see `dkms status` on the host."
            return Link(f"{module} is not loaded", fix, "gpu-lost")
    return Link(f"nvidia {gpu.module_version()}, nvidia_uvm")


def _unit(name: str, fix: str = DEPLOY, if_inactive: VerdictName = "unknown") -> Link:
    unit = unit_state(name)
    if not unit.enabled:
        return Link(f"{name} does not start at boot", fix)
    if unit.active != "active":
        return Link(
            f"{name} is {unit.active}", f"Read `journalctl -b -u {name}`. {fix}", if_inactive
        )
    return Link(f"{name} is active")


def _nodes(states: Mapping[str, str]) -> Link:
    if broken := [
        f"{path} is {state}" for path, state in states.items() if state != devices.USABLE
    ]:
        fix = "Run deploy: it makes the nodes, and asks to restart the guest."
        return Link("; ".join(broken), fix, "gpu-lost")
    return Link(" ".join(states))


def _host_nodes(subject: Subject) -> Link:
    return _nodes({device.path: device.state() for device in devices.on_this_host(subject.devices)})


def _passthrough(subject: Subject) -> Link:
    facts = host.facts(subject.vmid, subject.devices)
    plan = passthrough.plan(facts.config, facts.devices)
    # Device rules bind a privileged guest only.
    if plan.entries or plan.mounts or (plan.allows and not facts.config.is_on("unprivileged")):
        return Link(f"{subject.vmid}.conf lacks {', '.join(plan.lacking)}", DEPLOY, "gpu-lost")
    return Link(f"{subject.vmid}.conf passes the GPU through, with {plan.style} entries")


def _autostart(subject: Subject) -> Link:
    if host.facts(subject.vmid, subject.devices).config.is_on("onboot"):
        return Link("onboot is set")
    return Link("onboot is not set", f"Run `pct set {subject.vmid} --onboot 1` on the host.")


def _guest(subject: Subject) -> Link:
    if guest.init_pid(subject.vmid):
        return Link(f"{subject.vmid} is running")
    return Link(f"{subject.vmid} is stopped", DEPLOY, "down")


def _driver(subject: Subject) -> Link:
    card = gpu.read_card(subject.devices) or gpu.Card(fault="nvidia-smi does not respond")
    if card.fault:
        return Link(card.fault, next_step(Verdict("gpu-lost", card.fault)), "gpu-lost")
    return Link(f"{card.name}, driver {card.driver}")


def _postboot(_: Subject) -> Link:
    name, remind = "llama-postboot-restart.service", Reminder("waiting")
    for _left in polling(LONGEST_START, 0.3):
        if (unit := unit_state(name)).sub not in ("start", "running"):
            break
        remind("for the post-boot check")
    if unit.enabled and unit.active == "inactive":
        return Link("runs at the next boot")
    link = _unit(name, "Then reboot the guest." if unit.enabled else DEPLOY)
    return link if link.fix else Link(" ".join(last_words(name)) or link.detail)


def _container(_: Subject) -> Link:
    container = server.inspect()
    if container and container.running:
        return Link(f"{server.CONTAINER}, up since {container.started_at[:19]}Z")
    if server.was_stopped(container):
        return Link("the operator stopped the server", "Run start.", "stopped")
    return Link(container.ending if container else "there is none", DEPLOY, "down")


def _release(_: Subject) -> Link:
    release, container = record.current(), server.inspect()
    if not release or not container:
        return Link("no release has been verified", DEPLOY)
    if reason := stack.not_served(settings.installed(), container, release):
        return Link(f"the server is not release {release.number}: {reason}", DEPLOY)
    return Link(f"number {release.number}, {release.profile} on {release.image}")


ON_THE_HOST: dict[str, Callable[[Subject], Link]] = {
    "kernel modules": _modules,
    "readiness unit": lambda _: _unit("nvidia-modprobe-ensure.service"),
    "host device nodes": _host_nodes,
    "passthrough": _passthrough,
    "autostart": _autostart,
    "guest": _guest,
    "guest device nodes": lambda subject: _nodes(
        guest.device_states(subject.vmid, subject.devices)
    ),
}
ON_THE_NODE: dict[str, Callable[[Subject], Link]] = {
    "driver": _driver,
    "docker": lambda _: _unit("docker.service", "Run `systemctl enable --now docker`.", "down"),
    "stack unit": lambda _: _unit("llama-compose.service", DEPLOY, "down"),
    "post-boot check": _postboot,
    "watchdog": lambda _: _unit("llama-gpu-watchdog.timer"),
    "container": _container,
    "release": _release,
}
