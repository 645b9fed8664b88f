"""Checks on the node: the stack's units and its container."""

from pathlib import Path

from ..check import DEPLOY, Check, CheckContext, CheckResult, unit
from ..clock import polling
from ..gpu.kinds import gpu_of
from ..models import integrity
from ..progress import Reminder
from ..stack import memlock, neighbours, other_restarters, release_files, server
from ..state import access, releases, settings
from ..system.commands import ANY_STATUS, run
from ..system.systemd import last_log_lines, unit_state
from ..watchdog import alerts, pause

POSTBOOT_TIMEOUT = 3600  # seconds; the post-boot check ends sooner if a load makes no progress


def _postboot(_: CheckContext) -> CheckResult:
    name, remind = "llama-postboot-restart.service", Reminder("waiting")
    for _left in polling(POSTBOOT_TIMEOUT, 0.3):
        if (state := unit_state(name)).sub not in ("start", "running"):
            break
        remind("for the post-boot check")
    if state.enabled and state.active == "inactive":
        return CheckResult("runs at the next boot")
    result = unit(name, "Then reboot the guest." if state.enabled else DEPLOY)
    return result if result.fix else CheckResult(" ".join(last_log_lines(name)) or result.detail)


def _watchdog(_: CheckContext) -> CheckResult:
    result = unit("llama-gpu-watchdog.timer")
    return result if result.fix else CheckResult("the watchdog's timer is active")


def _locked_memory(_: CheckContext) -> CheckResult:
    container = server.inspect()
    if container and (cause := memlock.failure(container)):
        return CheckResult(cause.text, cause.fix, severity="advice")
    return CheckResult("--mlock works, or is not used")


def _container(_: CheckContext) -> CheckResult:
    container = server.inspect()
    if container and container.running:
        return CheckResult(f"{server.CONTAINER}, up since {container.started_at[:19]}Z")
    if server.was_stopped(container):
        return CheckResult("the operator stopped the server", "Run start.", "stopped")
    return CheckResult(
        container.ending if container else "the server has no container", "Run start.", "down"
    )


def _card_inside(context: CheckContext) -> CheckResult:
    container = server.inspect()
    if not (failure := container and gpu_of(context).loss_in(container.id)):
        return CheckResult("the container still has the GPU")
    detail = f"the container has lost the GPU, which `systemctl daemon-reload` can cause: {failure}"
    fix = "Run restart. If you override the Compose template, list the GPU's device files in it."
    return CheckResult(detail, fix, "cpu-fallback")


def _release(_: CheckContext) -> CheckResult:
    release, container = releases.current(), server.inspect()
    if not release or not container:
        return CheckResult("no release has been verified", DEPLOY)
    if reason := release_files.mismatch(
        container, release, access.deployed_key(settings.installed())
    ):
        return CheckResult(f"the server is not release {release.number}: {reason}", DEPLOY)
    return CheckResult(f"number {release.number}, {release.profile} on {release.image}")


def _agent(_: CheckContext) -> CheckResult:
    if "usage" not in run(settings.AGENT, accept=ANY_STATUS).err:
        detail = f"{settings.AGENT} is damaged, so nothing checks or heals the server"
        return CheckResult(detail, DEPLOY, severity="reboot")
    if lost := release_files.lost_releases(settings.installed()):
        return CheckResult(lost.text, lost.fix, severity="reboot")
    return CheckResult("the agent and its releases are sound")


def _model(_: CheckContext) -> CheckResult:
    release, folder = releases.current(), Path(settings.installed().models_dir)
    for model in release.models if release else ():
        if cause := integrity.damage(folder, model):
            detail = f"{cause.text}, so the server will not start again"
            return CheckResult(detail, cause.fix, severity="reboot")
    return CheckResult("the model's files are complete")


def _neighbours(_: CheckContext) -> CheckResult:
    states = neighbours.states()
    if unwell := [f"{name} is {it}" for name, it in states.items() if it not in neighbours.WELL]:
        fix = "Run deploy to start it. `docker compose logs` on the node shows why it ended."
        return CheckResult(f"the service {', '.join(unwell)}", fix, severity="advice")
    return CheckResult(
        ", ".join(f"{name} is {it}" for name, it in states.items()) or "there are none"
    )


def _open_port(_: CheckContext) -> CheckResult:
    container = server.inspect()
    listener = container.listener if container and not container.api_key else None
    if not listener or listener[0].startswith(("127.", "::1")):
        return CheckResult("it has a key, or the network cannot reach it")
    fix = "Set llama_api_key_env or llama_api_key_command, and run deploy."
    return CheckResult(
        f"port {listener[1]} is open to the network, with no API key", fix, severity="advice"
    )


def _watchdog_setup(_: CheckContext) -> CheckResult:
    if others := other_restarters.find():
        fix = "If it does, turn it off: two watchdogs undo each other's work."
        return CheckResult(
            f"{', '.join(others)} may restart the server too", fix, severity="advice", where="node"
        )
    if pause.current():
        return CheckResult("the watchdog is paused", "Run watchdog.resume.", severity="advice")
    if not alerts.channels(settings.installed()):
        fix = "Set watchdog_webhook_url, and run deploy."
        return CheckResult("the watchdog has nowhere to send alerts", fix, severity="advice")
    return CheckResult("it is the only watchdog, and it can send alerts")


CHECKS = (
    Check("agent", "container", _agent, "extra", predicts_reboot=True),
    Check(
        "stack unit",
        "container",
        lambda _: unit("llama-compose.service", DEPLOY, "down"),
        predicts_reboot=True,
    ),
    Check("post-boot check", "container", _postboot, "advisory"),
    Check("watchdog", "container", _watchdog, "advisory"),
    Check("model", "container", _model, "extra", predicts_reboot=True),
    Check("container", "container", _container),
    Check("card inside", "container", _card_inside, "extra", needs_card=True),
    Check("locked memory", "container", _locked_memory, "extra"),
    Check("release", "container", _release, "advisory"),
    Check("other services", "container", _neighbours, "extra"),
    Check("open port", "container", _open_port, "extra"),
    Check("guarding", "container", _watchdog_setup, "extra"),
)
