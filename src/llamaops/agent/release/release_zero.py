"""Changes whose target is release 0, the hand-built stack: a rollback to it, and starting it."""

from ..adopt import backup
from ..errors import Exit, Failure
from ..progress import report
from ..servers import recovery
from ..servers.deployed import DeployedServer
from ..servers.verify import verify
from ..stack import edits, server
from ..state import releases
from ..state.change import Request
from . import gate
from .result import ChangeResult
from .transaction import HAND_BUILT, Transaction, ignore_cancel


def rollback_target(request: Request) -> backup.Saved | None:
    """Return the hand-built stack if the request is a rollback to it."""
    wanted, kept = request.release, releases.list_releases()
    is_next = kept and (wanted == 0 or (wanted is None and len(kept) == 1))
    is_whole = request.action == "rollback" and not request.previous_build
    return backup.load() if is_whole and is_next else None


def start_target(request: Request) -> backup.Saved | None:
    """Return the hand-built stack if the request is to start or restart it."""
    is_meant = request.action in ("start", "restart") and not releases.current()
    return backup.load() if is_meant and server.is_hand_built() else None


def start(saved: backup.Saved, tx: Transaction) -> ChangeResult:
    with tx.server_lock():
        if tx.request.action == "restart":
            tx.drain()
            server.remove()
        report("starting", f"release 0, {HAND_BUILT}")
        try:
            backup.start(saved)
        except Failure as failure:
            raise Failure(Exit.UNHEALTHY, *failure.problems) from None
        tx.hold.begin()
        health = gate.require_ok(HAND_BUILT, verify(DeployedServer(tx.node, {})))
    return ChangeResult(0, saved.stack.image_name, health, None, [])


def roll_back(saved: backup.Saved, tx: Transaction) -> ChangeResult:
    with tx.server_lock():
        tx.drain()
        edits.back_up(tx.node, releases.current())
        with tx.server_stopped():
            report("starting", f"release 0, {HAND_BUILT}")
            backup.restore_stack(saved, tx.node)
            tx.wait_for_load(None)
            gate.require_ok(HAND_BUILT, verify(DeployedServer(tx.node, {})))
            ignore_cancel()
            backup.retire_releases(saved)
        backup.restore_units(saved, tx.node)
        recovery.end()
        health = verify(
            DeployedServer(tx.node, {})
        )  # again, since a reload of systemd can take the GPU
    if not health.verdict.healthy:
        raise Failure(Exit.UNHEALTHY, gate.rejection(HAND_BUILT, health))
    return ChangeResult(0, saved.stack.image_name, health, tx.downtime, [])
