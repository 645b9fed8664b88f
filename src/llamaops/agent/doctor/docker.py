"""On the node: NVIDIA's libraries, and Docker."""

from dataclasses import replace

from ..gpu.base import Card
from ..gpu.nvidia import smi, toolkit
from ..probe.advice import next_step
from ..stack import server
from ..state import releases
from ..system.commands import ANY_STATUS, NOT_FOUND, Ran, run
from ..verdict import Verdict
from .check import PROVISION, Check, Link, Subject, unit

_NO_CGROUPS = Link(
    "the guest is unprivileged, and NVIDIA's hook may not edit its cgroups: no-cgroups is not set",
    PROVISION,
    "down",
)


def _libraries(subject: Subject) -> Link:
    module, libraries = smi.module_version(), smi.library_version()
    if module and module != libraries:
        detail = (
            f"the node's libraries are {libraries or 'missing'}, and the host's module is {module}"
        )
        if libraries and libraries == subject.next_driver:
            return Link(detail, f"Reboot: it will load {libraries}.", "gpu-lost", where="host")
        return Link(detail, "Run provision: it is the node that must change.", "gpu-lost")
    card = smi.read_card(subject.devices) or Card(fault="nvidia-smi does not respond")
    if card.fault:
        return Link(card.fault, next_step(Verdict("gpu-lost", card.fault)), "gpu-lost")
    return Link(f"{card.name}, driver {card.driver}")


def _next_libraries(subject: Subject) -> Link:
    libraries, coming = smi.library_version(), subject.next_driver
    if coming in (None, libraries, smi.module_version()):
        return Link("the next boot changes no version")
    detail = f"the host will load module {coming}, and the node's libraries are {libraries}"
    return Link(detail, "Run provision --reboot, which mends them afterwards.", severity="reboot")


def _docker(_: Subject) -> Link:
    if run("docker", "--version", accept=ANY_STATUS).status == NOT_FOUND:
        return Link("Docker is not installed", PROVISION, "down")
    link = unit("docker.service", "Run `systemctl enable --now docker`.", "down")
    return replace(link, where="node")


def _toolkit(_: Subject) -> Link:
    if not toolkit.is_installed():
        return Link("NVIDIA's container toolkit is not installed", PROVISION, "down")
    unprivileged, no_cgroups = toolkit.is_unprivileged(), toolkit.has_no_cgroups()
    if unprivileged and not no_cgroups:
        return _NO_CGROUPS
    if no_cgroups and not unprivileged:
        detail = (
            "no-cgroups is set in a privileged guest: a container that lists no devices gets none"
        )
        return Link(detail, PROVISION, severity="advice")
    return Link("no-cgroups is as this guest needs it")


def _new_container(_: Subject) -> Link:
    """Running containers outlive a broken runc, so only a new one shows it."""
    release, container = releases.current(), server.inspect()
    if not (image := release.image.id if release else container and container.image):
        return Link("there is no image to try")
    options = ("--rm", "--network=none", "--gpus=all", "--pull=never", "--entrypoint=true")
    return _judge_start(run("docker", "run", *options, image, timeout=120, accept=ANY_STATUS))


def _judge_start(ran: Ran) -> Link:
    said = " ".join(ran.err.split())[-400:]
    if not ran.status or "executable file not found" in ran.err:  # that is runc's last step
        return Link("a new container starts")
    if "BPF_CGROUP_DEVICE" in ran.err:
        return _NO_CGROUPS
    if "ip_unprivileged_port_start" in ran.err:
        fix = "Run `apt full-upgrade` for a newer lxc-pve, keep nesting=1, and restart the guest."
        detail = "no new container starts: the host's AppArmor profile refuses this newer runc"
        return Link(f"{detail} ({said})", fix, "down", where="host")
    fix = "Read `journalctl -u docker`, and stop no container until this is mended."
    return Link(f"no new container starts: {said}", fix, "down", where="node")


CHECKS = (
    Check("driver", "libraries", _libraries),
    Check("next driver", "libraries", _next_libraries, "extra", foresees=True),
    Check("docker", "docker", _docker, foresees=True),
    Check("container toolkit", "docker", _toolkit, "extra"),
    Check("new container", "docker", _new_container, "extra"),
)
