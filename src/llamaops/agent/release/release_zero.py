"""A rollback to release 0: the node goes back to the stack that was built by hand."""

from ..adopt import backup
from ..errors import Exit, Failure
from ..probe import gate
from ..progress import report
from ..stack import edits, server
from ..state import lock, releases
from ..state.change import Change, Request
from ..state.settings import NodeSettings
from . import recovery
from .result import ChangeResult
from .transaction import HAND_BUILT, Transaction, ignore_cancel


def release_zero(request: Request) -> backup.Saved | None:
    """The hand-built stack, if that is what a rollback goes to."""
    wanted, kept = request.release, releases.list_releases()
    is_next = kept and (wanted == 0 or (wanted is None and len(kept) == 1))
    return backup.load() if request.action == "rollback" and is_next else None


def in_service(request: Request) -> backup.Saved | None:
    """The hand-built stack, if it is the one that `start` or `restart` means."""
    is_meant = request.action in ("start", "restart") and not releases.current()
    return backup.load() if is_meant and server.is_hand_built() else None


class StartHandBuilt(Transaction):
    def __init__(self, node: NodeSettings, change: Change, hand_built: backup.Saved) -> None:
        super().__init__(node, change)
        self.hand_built = hand_built

    def _attempt(self) -> ChangeResult:
        with lock.hold("server", str(self.change), wait=lock.LONG_WAIT):
            if self.request.action == "restart":
                self._drain()
                server.remove()
            report("starting", f"release 0, {HAND_BUILT}")
            try:
                backup.start(self.hand_built)
            except Failure as failure:
                raise Failure(Exit.UNHEALTHY, *failure.problems) from None
            health = gate.require_ok(HAND_BUILT, gate.verify(self.node, {}))
        return ChangeResult(0, self.hand_built.stack.image_name, health, None, [])


class GiveBack(Transaction):
    def __init__(self, node: NodeSettings, change: Change, hand_built: backup.Saved) -> None:
        super().__init__(node, change)
        self.hand_built = hand_built

    def _attempt(self) -> ChangeResult:
        with lock.hold("server", str(self.change), wait=lock.LONG_WAIT):
            self._drain()
            edits.back_up(self.node, releases.current())
            with self._downtime():
                report("starting", f"release 0, {HAND_BUILT}")
                backup.restore_stack(self.hand_built, self.node)
                self._wait_for_load()
                gate.require_ok(HAND_BUILT, gate.verify(self.node, {}))
                ignore_cancel()
                backup.retire_releases(self.hand_built)
            backup.restore_units(self.hand_built, self.node)
            recovery.end()
            health = gate.verify(self.node, {})  # systemd has reloaded since
        if not health.verdict.healthy:
            raise Failure(Exit.UNHEALTHY, gate.rejection(HAND_BUILT, health))
        return ChangeResult(0, self.hand_built.stack.image_name, health, self.downtime, [])
