"""A trial of the release transaction: the candidate is gated and timed, and then put away again."""

from ..bench import trials
from ..bench.node import NodeTarget
from ..bench.spec import BenchSpec
from ..bench.trials import Trial
from ..errors import Unfit, refusal
from ..servers.deployed import DeployedServer
from ..servers.verify import always, verify
from ..stack import release_files, server
from ..state import releases
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..verdict import Verdict
from . import gate
from .result import ChangeResult
from .transaction import Transaction, ignore_cancel

SPEC = BenchSpec(cases=("short",), runs=5, fill=True)


def try_candidate(tx: Transaction) -> ChangeResult:
    serving, candidate, trial = _serving(tx.node), tx.choose(), None
    try:
        candidate = tx.prepare(candidate)
    except Unfit as unfit:
        trial = Trial(unfit.problems[0].cause)
    with tx.server_lock():
        if trial:
            trials.save(candidate.env, trial)
            health = verify(DeployedServer(tx.node), stays_in_queue=always)
        else:
            tx.drain()
            tx.protect_edits()
            with tx.server_stopped():
                trial = _measure(tx, candidate)
                ignore_cancel()
            trials.save(candidate.env, trial)
            health = tx.restore()
    return ChangeResult(serving.number, str(serving.image), health, tx.downtime, [], trial=trial)


def _serving(node: NodeSettings) -> Release:
    """Return the release that runs now, which is restored after the trial."""
    release, container = releases.current(), server.inspect()
    if not release or not container or not container.running:
        raise refusal("", "no release is running", "Run deploy or start, and then tune.")
    if any(outcome.differences for outcome in release_files.differences(node, release)):
        hint = "`status` shows how they differ. Run restart or deploy, and then tune."
        raise refusal("", f"the running server is not release {release.number}", hint)
    return release


def _measure(tx: Transaction, candidate: Release) -> Trial:
    """Start and benchmark a candidate. Only MIN_TPS applies, since a slow result is useful too."""
    release_files.write(tx.node, candidate)
    tx.start(candidate)
    deployed = DeployedServer(tx.node, {})
    verdict = gate.verify_release(deployed, candidate).verdict
    _require_fair(verdict)
    if verdict.name != "ok":
        container = server.inspect()
        error = container.last_error() if container and verdict.name == "down" else ""
        return Trial(error or str(verdict))
    benchmark = NodeTarget(deployed).benchmark(SPEC, str(candidate.image))
    _require_fair(benchmark.verdict)
    return Trial(benchmark.trouble, benchmark)


def _require_fair(verdict: Verdict) -> None:
    """Stop the trial if the server is busy or the GPU is lost. Neither is the candidate's fault."""
    if verdict.name == "busy":
        raise refusal("", "clients keep the candidate busy", "Stop them for as long as tune runs.")
    if verdict.name == "gpu-lost":
        raise refusal("", f"the GPU is lost: {verdict.reason}", "Run doctor to find the layer.")
