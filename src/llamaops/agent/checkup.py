"""The node's health, on request."""

from . import lock, settings, standing
from .probe.examination import Examination
from .probe.health import Health
from .release import gate, record

PATIENCE = 10  # seconds for a short request, such as the watchdog's, to end


def examine() -> Health:
    """Waits neither for a load nor for a long request, and wakes no sleeping model."""
    examination = Examination(settings.installed(), record.baselines())
    health = examination.complete(PATIENCE)
    standing.remember(examination)
    return health


def verify() -> Health:
    """After a start: waits for the load, and insists on an answer."""
    with lock.hold("server", "a check of the server", wait=lock.LONG_WAIT):
        return gate.verify(settings.installed(), record.baselines())
