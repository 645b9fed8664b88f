"""The node's health, on request."""

from ..probe import engine_probe, gate
from ..probe.health import Health
from ..probe.server_probe import SHORT_REQUEST_TIMEOUT, ServerProbe
from ..stack import server
from ..state import lock, releases, settings
from ..system.commands import ANY_STATUS, run


def check() -> Health:
    """Waits neither for a load nor for a long request, and wakes no sleeping model."""
    node = settings.installed()
    if node.engine:
        return engine_probe.check_all(node, settings.secrets().api_key)
    probe = ServerProbe(node, releases.baselines())
    health = probe.complete(SHORT_REQUEST_TIMEOUT)
    probe.save_verdict()
    return health


def verify() -> Health:
    """After a start: waits for the load, and insists on an answer."""
    with lock.hold("server", "a check of the server", wait=lock.LONG_WAIT):
        return gate.verify(settings.installed(), releases.baselines())


def start_and_verify() -> Health:
    """After work below the server, which may have left it unable to start until now."""
    node = settings.installed()
    with lock.hold("server", "a check of the server", wait=lock.LONG_WAIT):
        container = server.inspect()
        if not (container and container.running) and not server.was_stopped(container):
            server.start(node)
            run("systemctl", "start", "--no-block", "llama-compose.service", accept=ANY_STATUS)
        return gate.verify(node, releases.baselines())
