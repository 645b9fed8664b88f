"""Applying a remedy to a faulty server, and verifying the result."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..errors import Failure
from ..probe.checks import START
from ..probe.health import Health
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..stack.hold import Hold
from . import request_log
from .base import Remedy, Server
from .deployed import DeployedServer
from .drain import drain
from .verify import verify, verify_one


def apply(
    server: Server, remedy: Remedy, probe: Probe, hold: Hold, stays_in_queue: Callable[[], bool]
) -> Health:
    """Apply a remedy for what a probe has found. The caller holds the `server` lock.

    A restart begins the hold, and the caller closes it after the last remedy.
    """
    model = probe.instance
    if remedy.is_restart:
        hold.begin()
        is_broken = probe.verdict.name in ("down", "garbage", "wedged")
        if model.container and (model.name or not is_broken):
            with suppress(Failure):  # sound answers get their time, but no more
                drain(server, skip=model.name if is_broken else None)
    if remedy.is_restart and probe.verdict.name != "down":
        request_log.catch_up(server)
    remedy.apply()
    if remedy.is_restart:
        hold.begin()
    server.wait_for_process(server.node.stall_seconds)
    health = _load_and_verify(server, model, stays_in_queue)
    if not remedy.is_restart:
        return health
    for other in server.instances(START, math.inf) if model.name and model.container else ():
        if other.name != model.name:  # the restart has loaded these again too
            verify_one(server, other, START, stays_in_queue)
    return _with_damage(server, health)


def restart(server: DeployedServer, hold: Hold) -> Health:
    """Restart the deployed server, and verify it. The caller holds the `server` lock."""
    hold.begin()
    server.restart()
    hold.begin()
    return _with_damage(server, verify(server))


def _load_and_verify(server: Server, model: Instance, stays_in_queue: Callable[[], bool]) -> Health:
    server.load_again(model)
    if model.name:
        return server.health(verify_one(server, model, START, stays_in_queue))
    health = verify(server, stays_in_queue=stays_in_queue)
    # If one model answers, the server is back. Each other has an incident of its own.
    well = (replace(it, profile=health.profile) for it in health.models if it.verdict.name == "ok")
    return next(well, health)


def _with_damage(server: Server, health: Health) -> Health:
    damage = server.find_damage(health)
    return health.because(damage) if damage else health
