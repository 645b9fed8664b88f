"""An incident: a fault from its beginning to its end, in the log, in the history and in alerts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta

from .. import clock
from ..clock import Moment
from ..errors import Failure, as_failure
from ..probe.health import Health
from ..progress import counted, duration, report
from ..state import durable, history, last_verdict, models
from ..state.settings import NodeSettings
from ..wire import IF_SET
from . import budget, diagnostics, metrics
from .alerts import Alert, AlertKind
from .diagnostics import Diagnostics
from .outbox import AlertSender

FILE = "incident.json"
SUSPECT = "suspect"
# A fault that is back within this many passes is the same incident, and is not announced again.
SETTLING_PASSES = 3
FOUND_BY_PROBES = ("garbage", "slow", "unknown")


@dataclass(frozen=True)
class Incident:
    fault: str  # the latest verdict, or SUSPECT
    reason: str
    began: Moment
    time: str
    announced: tuple[str, ...] = ()
    evidence: str = ""
    acting: bool = False  # the watchdog is still trying to cure it
    well_since: Moment | None = None
    last_right: Moment | None = field(default=None, metadata=IF_SET)  # the answer before it began


def current(model: str = "") -> Incident | None:
    return durable.load(models.file(model, FILE), Incident)


def all_open() -> dict[str, Incident]:
    """Return the server's incident, and those of its models."""
    return {model: it for model in ("", *models.having(FILE)) if (it := current(model))}


def reopen() -> None:
    """Take up the incidents that the watchdog gave up on, after the operator has refilled the budget."""
    for model, incident in all_open().items():
        if "gave-up" in incident.announced:
            announced = tuple(topic for topic in incident.announced if topic != "gave-up")
            reopened = replace(incident, announced=announced, acting=True)
            durable.save(models.file(model, FILE), reopened)


def _bad_for(incident: Incident) -> float | None:
    """Return the seconds since the last right answer, for a fault that can have gone unseen."""
    can_hide = incident.fault in ("garbage", "slow")
    return incident.last_right.age() if can_hide and incident.last_right else None


class Incidents:
    """The incidents of the server, or of one of its several models."""

    def __init__(self, node: NodeSettings, sender: AlertSender, model: str = "") -> None:
        self.node, self.sender, self.model, self.open = node, sender, model, current(model)

    def report(self, status: str, text: str) -> None:
        report(status, f"{self.model}: {text}" if self.model else text)

    def has_announced(self, fault: str) -> bool:
        incident = self.open
        return bool(incident and incident.fault == fault and not incident.well_since)

    def is_unsettled(self) -> bool:
        """Return whether the model must be probed at once, because only an answer can settle its state."""
        incident, last = self.open, last_verdict.load(self.model)
        if last and last.verdict.is_fault and not self.has_announced(last.verdict.name):
            return True  # `health` has seen it first
        if not incident or incident.well_since or (last and last.verdict.name == "ok"):
            return False
        return incident.acting or incident.fault not in FOUND_BY_PROBES

    def suspect(self, words: str) -> None:
        if not self.open or (self.open.well_since and SUSPECT not in self.open.announced):
            self._update(SUSPECT, words)
            self._announce(SUSPECT, "began", "It is probed as soon as a slot is free.")

    def begin(
        self,
        health: Health,
        action: str,
        collect: Callable[[], Diagnostics],
        *,
        acting: bool = False,
    ) -> None:
        verdict = health.verdict
        self._update(
            verdict.name, verdict.reason, diagnostics.save(verdict, collect), acting=acting
        )
        self._announce(verdict.name, "began", action, "" if acting else health.fix)

    def give_up(self, health: Health, collect: Callable[[], Diagnostics]) -> None:
        verdict, count = health.verdict, self.node.restart_budget
        self._update(verdict.name, verdict.reason, diagnostics.save(verdict, collect))
        if health.lasting_cause:
            words, remedy = "another restart would not help", ""
        else:
            words = f"the budget of {counted(count, 'restart')} is spent"
            remedy = " Run watchdog.resume to refill it."
        self.report("giving up", words)
        action = f"The watchdog has given up: {words}.{remedy}"
        self._announce("gave-up", "gave-up", action, health.fix)

    def attempt(
        self, action: str, remedy: Callable[[], Health], before: Health, why: str = ""
    ) -> Health:
        metrics.count("remedies", model=self.model)
        try:
            after = remedy()
        except (Failure, OSError) as error:
            problem = as_failure(error).problems[0]
            report("failed", str(problem), problem.details)
            self.record(action, "failed", before, str(problem))
            return before
        self.report(after.verdict.name, after.verdict.reason)
        outcome = "failed" if after.verdict.is_fault else "ok"
        reason = f"for {why or before.verdict.name}; now {after.verdict.name}"
        self.record(action, outcome, after, reason)
        return after

    def record(self, action: str, outcome: str, health: Health, reason: str) -> None:
        profile, speed = health.profile, health.speed
        history.add(
            history.Entry("watchdog", action, outcome, profile=profile, speed=speed, reason=reason)
        )

    def observe(self, health: Health | None, *, verified: bool) -> None:
        """Close the incident once the server has been healthy for a while, or has been stopped."""
        incident = self.open
        if not incident or (health and health.verdict.is_fault):
            return
        if health and health.verdict.name == "stopped":
            self._end(incident, "stopped", health.verdict.reason)
        elif incident.well_since:
            age = incident.well_since.age()
            if age is None:
                self._save(replace(incident, well_since=None))
            elif age >= (SETTLING_PASSES - 0.5) * self.node.interval:
                last = last_verdict.load(self.model) or last_verdict.overall()
                if last and last.verdict.name == "asleep":
                    unloaded = (
                        "it is not loaded now"
                        if self.model
                        else "it is up again, with no model loaded"
                    )
                    self._end(incident, "asleep", unloaded)
                else:
                    self._end(incident, "ok", "it gives right answers again")
        elif verified and (incident.fault != SUSPECT or health):
            self._save(replace(incident, well_since=Moment.now(), acting=False))

    def close(self, reason: str) -> None:
        if self.open:
            self._end(self.open, "stopped", reason)

    def _update(self, fault: str, reason: str, evidence: str = "", *, acting: bool = False) -> None:
        self.report(fault, reason)
        if not self.open:
            metrics.count("incidents", model=self.model)
        last = last_verdict.load(self.model)
        last_right = last.last_right if last else None
        before = self.open or Incident(
            fault, reason, Moment.now(), history.now(), last_right=last_right
        )
        now = replace(before, fault=fault, reason=reason, evidence=evidence, acting=acting)
        self._save(replace(now, well_since=None))

    def _announce(self, topic: str, kind: AlertKind, action: str, fix: str = "") -> None:
        incident = self.open
        if incident and topic not in incident.announced:
            fault, reason = incident.fault, incident.reason
            if kind == "began" and (age := _bad_for(incident)):
                since = f"{clock.now() - timedelta(seconds=age):%H:%M} UTC, {duration(age)} ago"
                action = f"Answers may have been bad since {since}. {action}"
            alert = Alert(self.node.name, kind, fault, reason, action, fix, incident.evidence)
            self.sender.send(replace(alert, model=self.model))
            self._save(replace(incident, announced=(*incident.announced, topic)))
            outcome = "gave up" if kind == "gave-up" else fault
            history.add(
                history.Entry("watchdog", "incident", outcome, profile=self.model, reason=reason)
            )

    def _end(self, incident: Incident, verdict: str, reason: str) -> None:
        began, well = incident.began.age(), incident.well_since and incident.well_since.age()
        lasted = f" after {duration(began - (well or 0))}" if began else ""
        words = f"{incident.fault} ended{lasted}"
        self.report("ended", f"{words}: {reason}")
        action = f"The incident of {words}."
        if age := _bad_for(incident):
            action += f" Answers may have been bad for {duration(age - (well or 0))}."
        self.sender.send(Alert(self.node.name, "ended", verdict, reason, action, model=self.model))
        history.add(
            history.Entry("watchdog", "incident", "ended", profile=self.model, reason=words)
        )
        budget.start_window(self.model)
        durable.delete(models.file(self.model, FILE))
        self.open = None

    def _save(self, incident: Incident) -> None:
        self.open = incident
        durable.save(models.file(self.model, FILE), incident)
