"""The restart budget: how many more times the watchdog may restart.

A good answer does not refill it.
"""

from dataclasses import dataclass, replace

from ..clock import Moment
from ..state import durable
from ..state.settings import NodeSettings
from ..system.systemd import since_boot

FILE = "restart-budget.json"


@dataclass(frozen=True)
class Budget:
    spent: int
    last: Moment  # the time of the last fault
    exhausted: bool = False  # the watchdog has given up on the open incident


def current(node: NodeSettings) -> Budget:
    """Return the budget. It is full again after a whole window with no fault, within one boot."""
    budget = durable.load(FILE, Budget)
    if budget and (budget.exhausted or (budget.last.age() or since_boot()) < node.budget_window):
        return budget
    return Budget(0, Moment.now())


def left(node: NodeSettings) -> int:
    budget = current(node)
    return 0 if budget.exhausted else max(node.restart_budget - budget.spent, 0)


def spend(node: NodeSettings) -> bool:
    granted = left(node) > 0
    durable.save(FILE, Budget(current(node).spent + granted, Moment.now(), exhausted=not granted))
    return granted


def start_window() -> None:
    """Start the time after which a spent budget refills. Call this when an incident ends."""
    if (budget := durable.load(FILE, Budget)) and budget.exhausted:
        durable.save(FILE, replace(budget, last=Moment.now(), exhausted=False))


def refill() -> None:
    durable.delete(FILE)
