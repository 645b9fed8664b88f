"""What the operator's `watchdog` tasks do on the node."""

from dataclasses import dataclass, field, replace

from ..errors import refusal
from ..progress import duration
from ..stack import other_restarters
from ..state import history, last_verdict, settings
from ..system.systemd import unit_state
from . import alerts, budget, incident, logfile, outbox, pause, scheduler
from .alerts import Alert
from .incident import Incident

TIMER, SERVICE = "llama-gpu-watchdog.timer", "llama-gpu-watchdog.service"


@dataclass(frozen=True)
class ModelStatus:
    verdict: str
    restarts_left: int
    incident: bool


@dataclass(frozen=True)
class WatchdogStatus:
    running: bool
    interval: float
    observe_only: bool
    paused_for: float | None
    paused_by: str | None
    last: last_verdict.Summary | None
    incident: Incident | None
    restarts_left: int
    restart_budget: int
    probes_rarely: str  # why it avoids probes after traffic, if it does
    channels: list[str]
    undelivered: int
    other_guards: list[str]
    log: tuple[str, ...]
    models: dict[str, ModelStatus] = field(default_factory=dict)  # if the server has several
    is_failing: bool = False  # its last pass could not do its work


def status() -> WatchdogStatus:
    node, paused = settings.installed(), pause.current()
    incidents = incident.all_open()
    named = [
        replace(it, reason=f"{model}: {it.reason}") if model else it
        for model, it in sorted(incidents.items(), key=lambda it: it[1].well_since is not None)
    ]
    return WatchdogStatus(
        running=unit_state(TIMER).active == "active",
        interval=node.interval,
        observe_only=node.observe_only,
        paused_for=paused.left() if paused else None,
        paused_by=paused.who if paused else None,
        last=last_verdict.summary(),
        incident=next(iter(named), None),
        restarts_left=budget.left(node),
        restart_budget=node.restart_budget,
        probes_rarely=_why_it_probes_rarely(node),
        channels=[*alerts.channels(node), *(["heartbeat"] if settings.secrets().heartbeat else [])],
        undelivered=len(outbox.waiting()),
        other_guards=other_restarters.find(),
        is_failing=unit_state(SERVICE).active == "failed" or outbox.PASS_FAILS.exists(),
        log=logfile.last_lines(5),
        models={
            name: ModelStatus(last.verdict.name, budget.left(node, name), name in incidents)
            for name, last in last_verdict.each().items()
            if name
        },
    )


def _why_it_probes_rarely(node: settings.NodeSettings) -> str:
    if node.probe_after_traffic is None:
        return state.eviction if (state := scheduler.load()) else ""
    return "" if node.probe_after_traffic else "watchdog_probe_after_traffic is off"


def pause_for(who: str, seconds: float) -> None:
    settings.installed()
    pause.begin(who, seconds)
    history.add(history.Entry(who, "watchdog.pause", "ok", reason=f"for {duration(seconds)}"))


def resume(who: str) -> None:
    """End a pause, and refill the budget."""
    settings.installed()
    pause.end()
    budget.refill()
    incident.reopen()
    history.add(history.Entry(who, "watchdog.resume", "ok"))


def test_alert(who: str) -> dict[str, str]:
    """Try each channel once, and return the error of each."""
    node, heartbeat = settings.installed(), settings.secrets().heartbeat
    alert = Alert(node.name, "test", "test", f"{who} is testing this channel", "Nothing is wrong.")
    tried = {str(name): alerts.deliver(node, name, alert) for name in alerts.channels(node)}
    if heartbeat:
        tried["heartbeat"] = alerts.call(heartbeat)
    if not tried:
        hint = "Set watchdog_webhook_url or watchdog_alert_command, and run deploy."
        raise refusal("", "this node has nowhere to send alerts", hint)
    return tried
