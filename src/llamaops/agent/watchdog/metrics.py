"""A file for the textfile collector of Prometheus's node exporter."""

import json
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from .. import clock
from ..state import durable, last_verdict, models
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


def count(name: str, times: int = 1, model: str = "") -> None:
    totals = _totals(model)
    durable.save(models.file(model, FILE), Counts(totals | {name: totals.get(name, 0) + times}))


def write(node: NodeSettings, in_incident: Collection[str]) -> None:
    """Write the file. `in_incident` has the keys of `incident.all_open`."""
    if node.metrics_file:
        with suppress(OSError):  # its time stamp then grows old, which an alert rule reports
            write_text(Path(node.metrics_file), _text(node, in_incident))


def _totals(model: str) -> dict[str, int]:
    return (durable.load(models.file(model, FILE), Counts) or Counts()).totals


def _text(node: NodeSettings, in_incident: Collection[str]) -> str:
    lasts = {"": last_verdict.overall()} | last_verdict.each()

    def each(value: Callable[[str], float]) -> dict[str, float]:
        return {_labels(model=model): value(model) for model in lasts}

    known = sorted((it for it in lasts.values() if it and it.cards), key=lambda it: it.at.seconds)
    cards = [card for last in known[-1:] for card in last.cards if card.total]
    undelivered = sum(queued.tries > 0 for queued in outbox.waiting())
    gauges: dict[str, tuple[str, Mapping[str, float]]] = {
        "last_pass_timestamp_seconds": (
            "When the last pass ended.",
            {"": round(clock.now().timestamp())},
        ),
        "incident_open": ("Whether an incident is open.", each(lambda it: it in in_incident)),
        "restarts_left": ("What is left of the restart budget.", each(partial(budget.left, node))),
        "gave_up": (
            "Whether the budget is spent and the fault remains.",
            each(lambda it: budget.current(node, it).exhausted),
        ),
        "paused": ("Whether the operator has paused the watchdog.", {"": bool(pause.current())}),
        "undelivered_alerts": ("Alerts that wait to be sent again.", {"": undelivered}),
        "verdict": (
            "1 for the latest verdict.",
            {
                _labels(model=model, verdict=name): name == last.verdict.name
                for model, last in lasts.items()
                if last
                for name in typing.get_args(VerdictName)
            },
        ),
        "tokens_per_second": (
            "The speed of the last probe.",
            {
                _labels(model=it): round(last.speed, 1)
                for it, last in lasts.items()
                if last and last.speed
            },
        ),
        "card_used_bytes": (
            "The memory in use on each card, at the last probe.",
            {_labels(card=it.address, name=it.name): (it.used or 0) * 2**20 for it in cards},
        ),
        "card_total_bytes": (
            "The memory of each card.",
            {_labels(card=it.address, name=it.name): (it.total or 0) * 2**20 for it in cards},
        ),
    }
    families = [_family(name, "gauge", help, it) for name, (help, it) in gauges.items() if it]
    totals = {_labels(model=model): _totals(model) for model in lasts}
    for name, help in COUNTERS.items():
        samples = {labels: counts.get(name, 0) for labels, counts in totals.items()}
        families.append(_family(f"{name}_total", "counter", help, samples))
    return "".join(families)


def _labels(**labels: str) -> str:
    given = [f"{name}={json.dumps(it, ensure_ascii=False)}" for name, it in labels.items() if it]
    return f"{{{','.join(given)}}}" if given else ""


def _family(name: str, kind: str, help: str, samples: Mapping[str, float]) -> str:
    name = f"llamaops_watchdog_{name}"
    lines = "".join(f"{name}{labels} {value + 0}\n" for labels, value in samples.items())
    return f"# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}"
