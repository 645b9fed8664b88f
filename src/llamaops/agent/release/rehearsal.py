"""The release transaction's preflight alone, which each node of a fleet passes before any changes."""

from ..probe.health import Health
from ..progress import report
from ..state import releases
from ..verdict import Verdict
from . import preflight
from .plan import candidate_for
from .result import ChangeResult
from .transaction import Transaction


class Rehearsal(Transaction):
    def _attempt(self) -> ChangeResult:
        self.candidate = candidate_for(self.node, self.change)
        ready = self.candidate = preflight.prepare(self.node, self.change, self.candidate)
        report("ready", f"{ready.profile} on {ready.image} passes the preflight")
        unasked = Health(Verdict("unknown", "only the preflight was asked for"))
        serving = releases.next_number() - 1
        return ChangeResult(serving, str(ready.image), unasked, None, [], preflight_only=True)

    def _conclude(self, done: ChangeResult) -> None:
        """Nothing has changed, so the history is not told."""
