"""Checks on the node: the GPU libraries, and Docker."""

from dataclasses import replace

from ..gpu.base import Card
from ..gpu.nvidia import smi, toolkit
from ..probe.advice import next_step
from ..stack import server
from ..state import releases
from ..system.commands import ANY_STATUS, NOT_FOUND, CommandResult, run
from ..verdict import Verdict
from .check import PROVISION, Check, CheckContext, CheckResult, unit

_NO_CGROUPS = CheckResult(
    "no-cgroups is not set, which NVIDIA's container toolkit needs in an unprivileged guest",
    PROVISION,
    "down",
)


def _libraries(context: CheckContext) -> CheckResult:
    module, libraries = smi.module_version(), smi.library_version()
    if module and module != libraries:
        detail = (
            f"the node's libraries are {libraries or 'missing'}, but the host's module is {module}"
        )
        if libraries and libraries == context.next_driver:
            return CheckResult(
                detail, f"Reboot: it will load {libraries}.", "gpu-lost", where="host"
            )
        return CheckResult(
            detail, "Run provision: it installs the matching libraries on the node.", "gpu-lost"
        )
    card = smi.read_card(context.devices) or Card(fault="nvidia-smi does not respond")
    if card.fault:
        return CheckResult(
            card.fault, next_step(Verdict("gpu-lost", card.fault), card.fault_kind), "gpu-lost"
        )
    return CheckResult(f"{card.name}, driver {card.driver}")


def _next_libraries(context: CheckContext) -> CheckResult:
    libraries, coming = smi.library_version(), context.next_driver
    if coming in (None, libraries, smi.module_version()):
        return CheckResult("the driver's version stays the same at the next boot")
    detail = f"the host will load module {coming}, but the node's libraries are {libraries}"
    return CheckResult(
        detail,
        "Run provision --reboot, which updates the libraries after the reboot.",
        severity="reboot",
    )


def _docker(_: CheckContext) -> CheckResult:
    if run("docker", "--version", accept=ANY_STATUS).status == NOT_FOUND:
        return CheckResult("Docker is not installed", PROVISION, "down")
    result = unit("docker.service", "Run `systemctl enable --now docker`.", "down")
    return replace(result, where="node")


def _toolkit(_: CheckContext) -> CheckResult:
    if not toolkit.is_installed():
        return CheckResult("NVIDIA's container toolkit is not installed", PROVISION, "down")
    unprivileged, no_cgroups = toolkit.is_unprivileged(), toolkit.has_no_cgroups()
    if unprivileged and not no_cgroups:
        return _NO_CGROUPS
    if no_cgroups and not unprivileged:
        detail = (
            "no-cgroups is set in a privileged guest, so a container must list the GPU's devices"
        )
        return CheckResult(detail, PROVISION, severity="advice")
    return CheckResult("no-cgroups is set correctly for this guest")


def _new_container(_: CheckContext) -> CheckResult:
    """Start a throwaway container.

    Running containers survive a broken runc, so only a new one shows it.
    """
    release, container = releases.current(), server.inspect()
    if not (image := release.image.id if release else container and container.image):
        return CheckResult("there is no image to try")
    options = ("--rm", "--network=none", "--gpus=all", "--pull=never", "--entrypoint=true")
    return _judge_start(run("docker", "run", *options, image, timeout=120, accept=ANY_STATUS))


def _judge_start(ran: CommandResult) -> CheckResult:
    said = " ".join(ran.err.split())[-400:]
    if not ran.status or "executable file not found" in ran.err:  # that is runc's last step
        return CheckResult("a new container starts")
    if "BPF_CGROUP_DEVICE" in ran.err:
        return _NO_CGROUPS
    if "ip_unprivileged_port_start" in ran.err:
        fix = "Run `apt full-upgrade` for a newer lxc-pve, keep nesting=1, and restart the guest."
        detail = "no new container starts: the host's AppArmor profile refuses this newer runc"
        return CheckResult(f"{detail} ({said})", fix, "down", where="host")
    fix = "Read `journalctl -u docker`. Do not stop any container until this is fixed."
    return CheckResult(f"no new container starts: {said}", fix, "down", where="node")


CHECKS = (
    Check("driver", "libraries", _libraries),
    Check("next driver", "libraries", _next_libraries, "extra", predicts_reboot=True),
    Check("docker", "docker", _docker, predicts_reboot=True),
    Check("container toolkit", "docker", _toolkit, "extra"),
    Check("new container", "docker", _new_container, "extra"),
)
