"""Telling the operator when the watchdog itself cannot do its work."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import as_failure
from ..progress import report
from ..state.settings import NodeSettings
from .alerts import Alert
from .outbox import PASS_FAILS, AlertSender


@contextmanager
def reported(node: NodeSettings, sender: AlertSender) -> Iterator[None]:
    """Alert once when passes begin to fail, and once when they work again."""
    try:
        yield
    except Exception as error:
        problem = as_failure(error).problems[0]
        if not PASS_FAILS.exists():
            PASS_FAILS.touch()
            report("failed", str(problem), problem.details)
            reason = f"the watchdog cannot do its work: {problem}"
            action = "The server is not guarded, and no heartbeat is sent."
            sender.send(Alert(node.name, "began", "unknown", reason, action, problem.hint))
        raise
    if PASS_FAILS.exists():
        PASS_FAILS.unlink()
        report("ended", "the watchdog works again")
        sender.send(Alert(node.name, "ended", "guarded", "the watchdog works again"))
