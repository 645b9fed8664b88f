"""A trial of the release transaction: the candidate is gated and timed, and then put away again."""

from ..bench import trials
from ..bench.node import NodeTarget
from ..bench.spec import BenchSpec
from ..bench.trials import Trial
from ..errors import Unfit, refusal
from ..probe import gate
from ..stack import edits, release_files, server
from ..state import lock, releases
from ..state.releases import Release
from ..verdict import Verdict
from . import preflight
from .plan import candidate_for
from .result import ChangeResult
from .transaction import Transaction, ignore_cancel

SPEC = BenchSpec(cases=("short",), runs=5, fill=True)


class Tryout(Transaction):
    def _attempt(self) -> ChangeResult:
        files, first, trial = edits.on_disk(self.node), self._first(), None
        self.candidate = candidate_for(self.node, self.change)
        try:
            self.candidate = preflight.prepare(self.node, self.change, self.candidate)
        except Unfit as unfit:
            problem = unfit.problems[0]
            trial = Trial(next((it for it in problem.details if "error" in it), problem.cause))
        with lock.hold("server", str(self.change), wait=lock.LONG_WAIT):
            if trial:
                trials.save(self.candidate.env, trial)
                health = gate.verify(self.node, first.baselines)
            else:
                self._drain()
                edits.refuse_if_changed(files)
                edits.back_up(self.node, first)
                with self._downtime():
                    trial = self._try(self.candidate)
                    ignore_cancel()
                trials.save(self.candidate.env, trial)
                health = self._restore()
        return ChangeResult(first.number, str(first.image), health, self.downtime, [], trial=trial)

    def _conclude(self, done: ChangeResult) -> None:
        self._record("tried", reason=done.trial.failure if done.trial else "")

    def _first(self) -> Release:
        """The release that serves now, which is the one that a trial ends on."""
        release, container = releases.current(), server.inspect()
        if not release or not container or not container.running:
            raise refusal("", "no release is being served", "Run deploy or start, and then tune.")
        if any(outcome.differences for outcome in release_files.differences(self.node, release)):
            hint = "`status` shows how they differ. Run restart or deploy, and then tune."
            raise refusal("", f"what is served is not release {release.number}", hint)
        return release

    def _try(self, candidate: Release) -> Trial:
        """With no floor but MIN_TPS: to find a candidate slow is the point of trying it."""
        release_files.write(self.node, candidate)
        self._start(candidate)
        verdict = gate.verify(self.node, {}, candidate).verdict
        _require_fair(verdict)
        if verdict.name != "ok":
            container = server.inspect()
            said = container.last_error() if container and verdict.name == "down" else ""
            return Trial(said or f"{verdict.name}: {verdict.reason}")
        found = NodeTarget(self.node, {}).benchmark(SPEC, str(candidate.image))
        _require_fair(found.verdict)
        return Trial(found.trouble, found)


def _require_fair(verdict: Verdict) -> None:
    """What says nothing of the candidate is not held against it."""
    if verdict.name == "busy":
        raise refusal("", "clients keep the candidate busy", "Stop them for as long as tune runs.")
    if verdict.name == "gpu-lost":
        raise refusal("", f"the GPU is lost: {verdict.reason}", "Run doctor to find the layer.")
