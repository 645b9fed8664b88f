"""Notices: troubles that last although the model answers. Each brings one alert, and one at its end."""

from dataclasses import dataclass, field, replace

from ..clock import Moment
from ..probe.health import Health
from ..progress import report
from ..state import durable, history, last_verdict
from ..verdict import Cause, Verdict
from . import scheduler
from .alerts import Alert
from .outbox import AlertSender

FILE = "notices.json"


@dataclass(frozen=True)
class Notice:
    topic: str  # crashes, errors, memory or speed
    model: str
    reason: str
    fix: str
    lasts: float  # seconds with no new sign, after which it ends
    seen: Moment = field(default_factory=Moment.now)


@dataclass(frozen=True)
class Notices:
    open: tuple[Notice, ...] = ()


def current() -> tuple[Notice, ...]:
    return (durable.load(FILE, Notices) or Notices()).open


def tell(
    sender: AlertSender, notice: Notice, action: str = "", lines: tuple[str, ...] = ()
) -> None:
    """Record a sign of a trouble. Only the first brings an alert, which has these log lines too."""
    before = current()
    others = tuple(it for it in before if (it.topic, it.model) != (notice.topic, notice.model))
    durable.save(FILE, Notices((*others, notice)))
    if others == before:
        report(notice.topic, notice.reason)
        action = "\n".join(filter(None, (action, *lines)))
        alert = Alert(sender.node.name, "began", notice.topic, notice.reason, action, notice.fix)
        sender.send(replace(alert, model=notice.model))
        _record(notice, notice.topic, notice.reason)


def end(sender: AlertSender, topic: str, model: str, reason: str) -> None:
    for notice in current():
        if (notice.topic, notice.model) == (topic, model):
            durable.save(FILE, Notices(tuple(it for it in current() if it != notice)))
            report("ended", f"{topic}: {reason}")
            sender.send(Alert(sender.node.name, "ended", "ok", reason, model=model))
            _record(notice, "ended", reason)


def end_quiet_ones(sender: AlertSender) -> None:
    for notice in current():
        age = notice.seen.age()
        if age is None or age >= notice.lasts:
            end(
                sender, notice.topic, notice.model, f"there is no new sign of this: {notice.reason}"
            )


def add_to(health: Health) -> Health:
    """Add what only the watchdog knows: the open notices, and a suspicion that no answer has cleared."""
    causes = (
        Cause(f"{it.model}: {it.reason}" if it.model else it.reason, it.fix) for it in current()
    )
    health = replace(health, warnings=tuple(causes))
    is_fresh_answer = health.verdict.name == "ok" and health.answer
    is_open = health.verdict.healthy or health.verdict.name == "unknown"
    if not is_open or (is_fresh_answer and not health.models):
        return health
    for name, last in last_verdict.each().items():
        state = scheduler.load(name)
        if state and state.start == last.start and (found := state.traffic.suspicion):
            verdict = Verdict("unknown", f"a fault is suspected: {found.words}").about(name)
            fix = "The watchdog is finding out. To end it now, run restart --now."
            return replace(health, verdict=verdict, fix=fix)
    return health


def _record(notice: Notice, outcome: str, reason: str) -> None:
    history.add(history.Entry("watchdog", "incident", outcome, profile=notice.model, reason=reason))
