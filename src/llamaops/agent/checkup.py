"""The node's health, on request."""

from . import lock, settings
from .engines import rounds
from .probe.examination import PATIENCE, Examination
from .probe.health import Health
from .release import gate, record


def examine() -> Health:
    """Waits neither for a load nor for a long request, and wakes no sleeping model."""
    node = settings.installed()
    if node.engine:
        return rounds.examine(node, settings.secrets().api_key)
    examination = Examination(node, record.baselines())
    health = examination.complete(PATIENCE)
    examination.remember()
    return health


def verify() -> Health:
    """After a start: waits for the load, and insists on an answer."""
    with lock.hold("server", "a check of the server", wait=lock.LONG_WAIT):
        return gate.verify(settings.installed(), record.baselines())
