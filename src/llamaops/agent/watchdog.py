"""One pass of the watchdog: look, ask only when it is due, and restart within a budget."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import disk, lock, progress, server, settings, standing, store
from .checkup import PATIENCE
from .probe.examination import Examination
from .programs import run
from .progress import Event, report
from .release import gate, record, recovery, stack
from .settings import Node
from .system import Moment

LOG = Path("/var/log/llama-gpu-watchdog.log")
BUDGET = store.STATE / "restart-budget.json"
QUIET = store.RUNTIME / "quiet.json"
CURED_BY_RESTART = ("down", "garbage")
NOT_URGENT = ("ok", "busy", "asleep", "slow", "unknown")  # no reason to ask again at once


@dataclass(frozen=True)
class Budget:
    spent: int
    last: Moment


@dataclass(frozen=True)
class Quiet:
    """The server's count of work, and since when it has stood there."""

    decodes: float
    since: Moment


def patrol() -> None:
    node = settings.installed()
    progress.listen(_log)
    if lock.holder("server"):
        return
    if recovery.PENDING.exists():
        recovery.recover(node)
    if not record.current():
        return
    if server.STOPPED.exists():
        _notice_a_start_by_hand()
    examination = Examination(node, record.baselines())
    examination.look()
    if examination.is_open and not _probe_is_due(node, examination):
        return
    examination.quiz()
    examination.measure()
    last, verdict = standing.recall(), examination.verdict
    if lock.holder("server") or verdict.name == "busy":
        return  # nothing has been learnt, or what was seen is a change's doing
    standing.remember(examination)
    QUIET.unlink(missing_ok=True)
    if not last or last.verdict.name != verdict.name:
        report(verdict.name, verdict.reason)
    if verdict.name in CURED_BY_RESTART:
        with lock.hold("server", "the watchdog's restart"):
            _heal(node)


def _notice_a_start_by_hand() -> None:
    with lock.hold("server", "the watchdog", wait=lock.LONG_WAIT):
        if (container := server.inspect()) and container.running:
            server.STOPPED.unlink(missing_ok=True)


def _probe_is_due(node: Node, examination: Examination) -> bool:
    last, container = standing.recall(), examination.container
    if not container:
        return False
    same_start = last is not None and last.start == container.started_at
    settled = last and same_start and last.verdict.name in NOT_URGENT
    if settled and "--sleep-idle-seconds" in container.args:
        return False  # even reading its counters would keep it awake
    examination.watch()
    if not last or not settled or not examination.is_open or not examination.workload:
        return True
    decodes = examination.workload.decodes
    quiet = store.load(QUIET, Quiet)
    if not quiet or quiet.decodes != decodes:
        quiet = Quiet(decodes, Moment.now())
        store.save(QUIET, quiet)
    traffic = last.decodes not in (None, decodes)
    # With one slot or no prompt cache, a probe can cost a user a long cached prompt.
    harmless = container.env.get("PARALLEL") != "1" and container.env.get("CACHE_RAM") != "0"
    return (harmless and traffic) or (quiet.since.age() or 0) >= node.probe_interval


def _heal(node: Node) -> None:
    time.sleep(2)  # Docker's own restart may be under way
    verdict = Examination(node, record.baselines()).complete(PATIENCE).verdict
    if verdict.name not in CURED_BY_RESTART or not _spend(node):
        return
    report("restarting", f"{verdict.name}: {verdict.reason}")
    container, release = server.inspect(), record.current()
    unverified = container and release and stack.not_served(node, container, release)
    if container and not (verdict.name == "down" and unverified):
        server.restart()
    else:  # there is none, or it was made from an edit that does not start
        recovery.restore_over_edits(node)
    verdict = gate.verify(node, record.baselines()).verdict
    report(verdict.name, verdict.reason)


def _spend(node: Node) -> bool:
    """The budget fills again only after a whole window, within one boot, with no fault."""
    disk.make_room()
    budget = store.load(BUDGET, Budget) or Budget(0, Moment.now())
    spent = 0 if (budget.last.age() or _since_boot()) >= node.budget_window else budget.spent
    store.save(BUDGET, Budget(min(spent, node.restart_budget) + 1, Moment.now()), mirrored=True)
    if spent == node.restart_budget:
        report("giving up", f"{spent} restarts have not cured it")
    return spent < node.restart_budget


def _since_boot() -> float:
    """A guest's monotonic clock is its host's, so its boot is when its init started."""
    started = run("systemctl", "show", "--value", "--property=UserspaceTimestampMonotonic").out
    return time.monotonic() - int(started) / 1e6


def _log(event: Event) -> None:
    progress.to_journal(event)
    with suppress(OSError), LOG.open("a") as file:  # a full disk must not stop a restart
        file.write(f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} {event.status}: {event.text}\n")
