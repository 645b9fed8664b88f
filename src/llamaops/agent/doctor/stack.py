"""On the node: the stack's units and its container."""

from pathlib import Path

from ..clock import polling
from ..models import integrity
from ..progress import Reminder
from ..stack import other_restarters, release_files, server
from ..state import access, releases, settings
from ..system.systemd import last_words, unit_state
from ..watchdog import alerts, pause
from .check import DEPLOY, Check, Link, Subject, unit

LONGEST_START = 3600  # the post-boot check ends by itself when a load stops advancing


def _postboot(_: Subject) -> Link:
    name, remind = "llama-postboot-restart.service", Reminder("waiting")
    for _left in polling(LONGEST_START, 0.3):
        if (state := unit_state(name)).sub not in ("start", "running"):
            break
        remind("for the post-boot check")
    if state.enabled and state.active == "inactive":
        return Link("runs at the next boot")
    link = unit(name, "Then reboot the guest." if state.enabled else DEPLOY)
    return link if link.fix else Link(" ".join(last_words(name)) or link.detail)


def _container(_: Subject) -> Link:
    container = server.inspect()
    if container and container.running:
        return Link(f"{server.CONTAINER}, up since {container.started_at[:19]}Z")
    if server.was_stopped(container):
        return Link("the operator stopped the server", "Run start.", "stopped")
    return Link(container.ending if container else "there is none", "Run start.", "down")


def _card_inside(_: Subject) -> Link:
    container = server.inspect()
    if not (failure := container and container.nvml_failure()):
        return Link("nothing says that it has lost the card")
    detail = f"the card has been taken from the container, as a daemon-reload can: {failure}"
    fix = "Run restart. If you override the Compose template, list the device nodes in it."
    return Link(detail, fix, "cpu-fallback")


def _release(_: Subject) -> Link:
    release, container = releases.current(), server.inspect()
    if not release or not container:
        return Link("no release has been verified", DEPLOY)
    if reason := release_files.not_served(
        container, release, access.deployed_key(settings.installed())
    ):
        return Link(f"the server is not release {release.number}: {reason}", DEPLOY)
    return Link(f"number {release.number}, {release.profile} on {release.image}")


def _model(_: Subject) -> Link:
    release, folder = releases.current(), Path(settings.installed().models_dir)
    if release and release.model and (cause := integrity.damage(folder, release.model)):
        return Link(
            f"{cause.text}, so the server will not start again", cause.fix, severity="reboot"
        )
    return Link("its files are whole")


def _open_port(_: Subject) -> Link:
    container = server.inspect()
    env = container.env if container else {}
    if not container or container.api_key or env.get("HOST", "").startswith(("127.", "::1")):
        return Link("it has a key, or listens on loopback")
    fix = "Set llama_api_key_env or llama_api_key_command, and run deploy."
    return Link(
        f"port {env.get('PORT')} is open to the network, with no API key", fix, severity="advice"
    )


def _guarding(_: Subject) -> Link:
    if others := other_restarters.others():
        fix = "Turn it off if it does: two guards undo each other's work."
        return Link(
            f"{', '.join(others)} may restart the server too", fix, severity="advice", where="node"
        )
    if pause.current():
        return Link("the watchdog is paused", "Run watchdog.resume.", severity="advice")
    if not alerts.channels(settings.installed()):
        fix = "Set watchdog_webhook_url, and run deploy."
        return Link("the watchdog has nowhere to send alerts", fix, severity="advice")
    return Link("one guard, with somewhere to send alerts")


CHECKS = (
    Check(
        "stack unit",
        "container",
        lambda _: unit("llama-compose.service", DEPLOY, "down"),
        foresees=True,
    ),
    Check("post-boot check", "container", _postboot, "formal"),
    Check("watchdog", "container", lambda _: unit("llama-gpu-watchdog.timer"), "formal"),
    Check("model", "container", _model, "extra", foresees=True),
    Check("container", "container", _container),
    Check("card inside", "container", _card_inside, "extra"),
    Check("release", "container", _release, "formal"),
    Check("open port", "container", _open_port, "extra"),
    Check("guarding", "container", _guarding, "extra"),
)
