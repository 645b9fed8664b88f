"""One pass of the watchdog: look, ask only when it is due, and restart within a budget."""

import time
from dataclasses import dataclass
from pathlib import Path

from . import lock, progress, server, settings, standing, store
from .checkup import PATIENCE
from .probe.examination import Examination
from .progress import Event, report
from .release import gate, record, recovery
from .settings import Node
from .system import Moment

LOG = Path("/var/log/llama-gpu-watchdog.log")
BUDGET = store.STATE / "restart-budget.json"
CURED_BY_RESTART = ("down", "garbage")


@dataclass(frozen=True)
class Budget:
    spent: int
    last: Moment


def patrol() -> None:
    node = settings.installed()
    progress.listen(_log)
    if (
        lock.holder("server")
        or (recovery.PENDING.exists() and recovery.recover(node))
        or not record.current()
    ):
        return
    examination = Examination(node, record.baselines())
    examination.look()
    if examination.is_open:
        examination.watch()
    if examination.is_open and not _probe_is_due(node, examination):
        return
    examination.quiz()
    examination.measure()
    if lock.holder("server"):
        return  # what was seen may be a change's doing
    last, verdict = standing.recall(), examination.verdict
    if verdict.name != "busy":
        standing.remember(examination)
        if not last or last.verdict.name != verdict.name:
            report(verdict.name, verdict.reason)
    if verdict.name in CURED_BY_RESTART:
        with lock.hold("server", "the watchdog's restart"):
            _heal(node)


def _probe_is_due(node: Node, examination: Examination) -> bool:
    last, container, workload = standing.recall(), examination.container, examination.workload
    if not last or not container or last.verdict.name != "ok" or last.start != container.started_at:
        return True
    traffic = workload is not None and workload.decodes != last.decodes
    return traffic or (last.at.age() or 0) >= node.probe_interval


def _heal(node: Node) -> None:
    time.sleep(2)  # Docker's own restart may be under way
    verdict = Examination(node, record.baselines()).complete(PATIENCE).verdict
    if verdict.name not in CURED_BY_RESTART or not _spend(node):
        return
    report("restarting", f"{verdict.name}: {verdict.reason}")
    if server.inspect() and not recovery.PENDING.exists():
        server.restart()
    else:
        store.back_up(node.env_file)
        store.back_up(node.compose_file)
        recovery.restore(node)
    verdict = gate.verify(node, record.baselines()).verdict
    report(verdict.name, verdict.reason)


def _spend(node: Node) -> bool:
    """The budget fills again only after a whole window with no restart. A reboot starts it anew."""
    budget = store.load(BUDGET, Budget) or Budget(0, Moment.now())
    age = budget.last.age()
    spent = 0 if age is not None and age >= node.budget_window else budget.spent
    if spent <= node.restart_budget or age is None:
        store.save(BUDGET, Budget(min(spent, node.restart_budget) + 1, Moment.now()), mirrored=True)
    if spent == node.restart_budget:
        report("giving up", f"{spent} restarts have not cured it")
    return spent < node.restart_budget


def _log(event: Event) -> None:
    progress.to_journal(event)
    with LOG.open("a") as file:
        file.write(f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} {event.status}: {event.text}\n")
