"""A file for the textfile collector of Prometheus's node exporter."""

import typing
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .. import clock
from ..state import durable, last_verdict
from ..state.settings import NodeSettings
from ..system.files import write_text
from ..verdict import VerdictName
from . import budget, outbox, pause

FILE = "counts.json"
COUNTERS = {
    "incidents": "Incidents that the watchdog has opened.",
    "remedies": "Restarts and unloads by the watchdog.",
    "docker_restarts": "Restarts that Docker made after the server died.",
}


@dataclass(frozen=True)
class Counts:
    totals: dict[str, int] = field(default_factory=dict)


def count(name: str, times: int = 1) -> None:
    totals = (durable.load(FILE, Counts) or Counts()).totals
    durable.save(FILE, Counts(totals | {name: totals.get(name, 0) + times}))


def write(node: NodeSettings, *, in_incident: bool) -> None:
    if node.metrics_file:
        with suppress(OSError):  # its time stamp then grows old, which an alert rule reports
            write_text(Path(node.metrics_file), _text(node, in_incident))


def _text(node: NodeSettings, in_incident: bool) -> str:
    last, totals = last_verdict.load(), (durable.load(FILE, Counts) or Counts()).totals
    gauges = {
        "last_pass_timestamp_seconds": (
            "When the last pass ended.",
            round(clock.now().timestamp()),
        ),
        "incident_open": ("Whether an incident is open.", in_incident),
        "restarts_left": ("What is left of the restart budget.", budget.left(node)),
        "gave_up": (
            "Whether the budget is spent and the fault remains.",
            budget.current(node).exhausted,
        ),
        "paused": ("Whether the operator has paused the watchdog.", bool(pause.current())),
        "undelivered_alerts": (
            "Alerts that wait to be sent again.",
            sum(queued.tries > 0 for queued in outbox.waiting()),
        ),
    }
    families = [_family(name, "gauge", help, {"": value}) for name, (help, value) in gauges.items()]
    families += [
        _family(f"{name}_total", "counter", help, {"": totals.get(name, 0)})
        for name, help in COUNTERS.items()
    ]
    if last:
        names = typing.get_args(VerdictName)
        states: dict[str, float] = {
            f'{{verdict="{name}"}}': name == last.verdict.name for name in names
        }
        families.append(_family("verdict", "gauge", "1 for the latest verdict.", states))
    if last and last.speed:
        help = "The speed of the last probe."
        families.append(_family("tokens_per_second", "gauge", help, {"": round(last.speed, 1)}))
    return "".join(families)


def _family(name: str, kind: str, help: str, samples: dict[str, float]) -> str:
    name = f"llamaops_watchdog_{name}"
    lines = "".join(f"{name}{labels} {value + 0}\n" for labels, value in samples.items())
    return f"# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}"
