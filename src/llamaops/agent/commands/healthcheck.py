"""Checking the server's health on request."""

from dataclasses import replace

from ..probe.health import Health
from ..servers import request_log
from ..servers import verify as verifying
from ..servers.deployed import DeployedServer
from ..servers.kinds import server_of
from ..stack import served, server
from ..stack.hold import Hold
from ..state import lock, settings
from ..system.commands import ANY_STATUS, run
from ..watchdog import notices


def check(model: str = "") -> Health:
    return notices.add_to(verifying.check_now(server_of(settings.installed()), model))


def verify() -> Health:
    """Wait for the model to load, and then probe it."""
    with lock.hold("server", "a check of the server", wait=lock.LONG_WAIT):
        node = settings.installed()
        request_log.catch_up(DeployedServer(node))
        health = verifying.verify(DeployedServer(node), stays_in_queue=verifying.always)
        return replace(health, checks=served.checks(node))


def start_and_verify() -> Health:
    """Start the server if it should run, and verify it. `provision` does this after a repair."""
    node = settings.installed()
    with lock.hold("server", "a check of the server", wait=lock.LONG_WAIT):
        container = server.inspect()
        if not (container and container.running) and not server.was_stopped(container):
            with Hold(node) as hold:
                server.start(node)
                hold.begin()
                run("systemctl", "start", "--no-block", "llama-compose.service", accept=ANY_STATUS)
                return verifying.verify(DeployedServer(node))
        return verifying.verify(DeployedServer(node), stays_in_queue=verifying.always)
