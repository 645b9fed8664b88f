"""Applying a remedy to a faulty server, and verifying the result."""

from collections.abc import Callable
from contextlib import suppress

from ..errors import Failure
from ..probe.checks import START
from ..probe.health import Health
from ..probe.instance import Instance
from .base import Remedy, Server
from .deployed import DeployedServer
from .drain import drain
from .verify import verify, verify_one


def apply(
    server: Server, remedy: Remedy, model: Instance, stays_in_queue: Callable[[], bool]
) -> Health:
    """Apply a remedy for one model. The caller holds the `server` lock."""
    if remedy.is_restart and model.name:
        with suppress(Failure):  # the other models' requests get their time, but no more
            drain(server, skip=model.name)
    remedy.apply()
    server.wait_for_process(server.node.stall_seconds)
    health = _load_and_verify(server, model, stays_in_queue)
    return _with_damage(server, health) if remedy.is_restart else health


def restart(server: DeployedServer) -> Health:
    """Restart the deployed server, and verify it. The caller holds the `server` lock."""
    server.restart()
    return _with_damage(server, verify(server))


def _load_and_verify(server: Server, model: Instance, stays_in_queue: Callable[[], bool]) -> Health:
    if not model.name:
        server.load_again(model)
        return verify(server, stays_in_queue=stays_in_queue)
    # The router of build 9222 keeps an order to stop a process that was dead already, and applies
    # it to the next one. So a load that ends at once gets a second try.
    for _ in range(2):
        server.load_again(model)
        probe = verify_one(server, model, START, stays_in_queue)
        if probe.verdict.name not in ("down", "asleep"):
            break
    return server.health(probe)


def _with_damage(server: Server, health: Health) -> Health:
    damage = server.find_damage(health)
    return health.because(damage) if damage else health
