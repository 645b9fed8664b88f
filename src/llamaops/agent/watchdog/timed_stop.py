"""Starting the server again when a `stop --for` has run out."""

from contextlib import suppress

from ..errors import Failure
from ..progress import report
from ..servers.deployed import DeployedServer
from ..servers.verify import verify
from ..stack import server
from ..stack.hold import Hold
from ..state import history, lock
from ..state.settings import NodeSettings


def end_if_due(node: NodeSettings) -> None:
    """A server that does not come up is then a fault like any other, with its alert."""
    with (
        suppress(Failure),
        lock.hold("change", "the end of a stop"),
        lock.hold("server", "the watchdog"),
    ):
        if not (period := server.stop_period()) or period.left() > 0:  # a command came first
            return
        reason = f"the stop by {period.who} has run out"
        report("starting", f"the server, since {reason}")
        server.STARTED.unlink(missing_ok=True)
        server.STOPPED.unlink()
        with Hold(node) as hold:
            server.start(node)
            hold.begin()
            health = verify(DeployedServer(node))
        outcome = "failed" if health.verdict.is_fault else "ok"
        history.add(
            history.Entry(
                "watchdog",
                "start",
                outcome,
                profile=health.profile,
                speed=health.speed,
                reason=reason,
            )
        )
