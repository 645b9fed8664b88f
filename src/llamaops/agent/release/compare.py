"""`upgrade --compare`: the old build is measured just before it stops, and the new one after its gate."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from ..bench import archive, drift, speed_change
from ..bench.node import NodeTarget, require_idle_and_healthy
from ..bench.results import Benchmark
from ..bench.spec import BenchSpec
from ..client_checks import depth
from ..client_checks.node import Subject, subjects
from ..errors import Exit, Failure, Problem, refusal
from ..probe.api import QUICK_TIMEOUT
from ..probe.health import Health
from ..probe.judge import USUAL_SHARE
from ..progress import report
from ..servers.deployed import DeployedServer
from ..stack import served
from ..state import checks, releases
from ..state.checks import CheckResult
from ..state.releases import Release
from .losses import LossGuard, require_answering
from .result import ChangeResult
from .transaction import Transaction

SPEC = BenchSpec(cases=("short", "long"), runs=5)


@dataclass(frozen=True)
class Measured:
    """One model on the old build."""

    benchmark: Benchmark
    probabilities: list[drift.Distribution]
    proof: depth.Proof | None  # only a chat model has one


class BuildComparison:
    """Measures the old build when it is created, and the new one later. The caller holds the lock."""

    def __init__(self, tx: Transaction, new: Release, guard: LossGuard, most_loss: float) -> None:
        self.tx = tx
        self.guard = guard
        self.most_loss = most_loss
        self._changes: tuple[speed_change.SpeedChange, ...] = ()
        self._drift: dict[str, float] = {}
        self._at_depth: tuple[CheckResult, ...] = ()
        # Nobody waits for an unattended upgrade: it gives way to a client instead.
        self._watch: Callable[[NodeTarget], None] | None = None
        if tx.request.unattended:
            self._watch = _require_no_client
        else:
            tx.drain()
        deployed = DeployedServer(tx.node)
        require_idle_and_healthy(deployed)
        old = served.release(tx.node)
        if not old or [it.profile for it in old.members] != [it.profile for it in new.members]:
            cause = f"the server does not run {new.profile}, which {tx.node.env_file} names"
            raise refusal("", cause, "Run restart, so that both builds are timed on one profile.")
        self._usual = {it.profile: old.own_baseline(it.profile) for it in old.members}
        self._old = {
            it.profile: self._measure_old(it, str(old.image))
            for it in subjects(deployed, may_restart=True)
        }
        if old == releases.current():
            proofs = {name: it.proof.tokens for name, it in self._old.items() if it.proof}
            releases.add_checks((), proofs)

    def require_as_good(self, new: Release, health: Health) -> Release:
        """Return the release with the depths that it has proven."""
        proven = dict(new.proven)
        for subject in subjects(
            DeployedServer(self.tx.node, self.tx.baselines(new)), may_restart=True
        ):
            old = self._old[subject.profile]
            name = str(new.image) if len(self._old) == 1 else f"{subject.profile} on {new.image}"
            self._require_speed(subject, old.benchmark, str(new.image), name)
            self._report_drift(subject, old)
            if old.proof and (tokens := self._require_depth(subject, old.proof, new)):
                proven[subject.profile] = tokens
        for model in () if self.tx.request.accept_slower else health.models or (health,):
            self._require_usual_speed(str(new.image), model)
        return replace(new, proven=proven)

    def add_to(self, result: ChangeResult) -> ChangeResult:
        health = replace(result.health, checks=(*result.health.checks, *self._at_depth))
        return replace(result, health=health, shifts=self._changes, drift=self._drift)

    def _require_speed(
        self, subject: Subject[DeployedServer], old: Benchmark, build: str, name: str
    ) -> None:
        report("timing", f"{subject.profile} on {build}")
        found = archive.save(NodeTarget(subject.server, subject.name).benchmark(SPEC, build))
        self._require_undisturbed(found)
        if found.trouble:
            cause, hint = f"failed its benchmark: {found.trouble}", "Choose another build."
            raise Failure(
                Exit.UNHEALTHY, Problem(name, cause, hint, lasting=True, may_be_chance=True)
            )
        shifts = speed_change.compare(old, found)
        report("compared", f"{name} with {old.build}", tuple(map(str, shifts)))
        self._changes = (*shifts, *self._changes)
        if lost := speed_change.losses(shifts, self.most_loss):
            much = f"more than {100 * self.most_loss:g}% " if self.most_loss else ""
            cause = f"is {much}slower than {old.build}"
            hint = "Choose another build, or allow the loss with --max-loss."
            details = tuple(map(str, lost))
            problem = Problem(name, cause, hint, details, lasting=True, may_be_chance=True)
            raise Failure(Exit.UNHEALTHY, problem)

    def _report_drift(self, subject: Subject[DeployedServer], old: Measured) -> None:
        moved = drift.between(old.probabilities, _probabilities(subject))
        if moved is not None:
            self._drift[subject.profile] = moved
            report("drift", drift.describe(subject.profile, moved))

    def _require_depth(
        self, subject: Subject[DeployedServer], old: depth.Proof, new: Release
    ) -> int:
        proof = depth.examine(subject, old.level.level.depth, old, self.most_loss)
        self._require_undisturbed(proof.benchmark)
        self.guard.refuse_losses(new, list(checks.losses(old.results, proof.results)))
        require_answering(subject)
        report("depth", f"{subject.profile}: {checks.merged(proof.results)[0].detail}")
        self._at_depth = (*proof.results, *self._at_depth)
        return proof.tokens

    def _require_usual_speed(self, name: str, model: Health) -> None:
        """The old server may have lost speed, so the new one is held to its baseline too.

        That is not a lasting fault: the old server is now restarted, and a next try is fair.
        """
        usual = self._usual.get(model.profile, 0)
        if model.speed and model.speed < usual * min(1 - self.most_loss, USUAL_SHARE):
            cause = (
                f"gives {model.speed:.1f} tok/s, where {model.profile} usually gives {usual:.1f}"
            )
            hint = "The old server was slow too. Try again, or allow the loss with --max-loss."
            raise Failure(Exit.UNHEALTHY, Problem(name, cause, hint))

    def _measure_old(self, subject: Subject[DeployedServer], build: str) -> Measured:
        report("timing", f"{subject.profile} on {build}")
        target = NodeTarget(subject.server, subject.name, self._watch)
        found = archive.save(target.benchmark_and_heal(SPEC, build, self.tx.hold))
        if found.trouble:
            healing = found.healing
            restarted = f"; it was restarted, and is {healing.name}" if healing else ""
            code = Exit.UNHEALTHY if healing and not healing.healthy else Exit.REFUSED
            cause = f"the old build failed its benchmark: {found.trouble}{restarted}"
            raise Failure(code, Problem("", cause, "Upgrade without --compare."))
        self._require_undisturbed(found)
        probabilities, proof = _probabilities(subject), None
        if subject.kind == "chat":
            proof = depth.examine(subject, depth.of_clients(subject.profile), watch=self._watch)
            self._require_undisturbed(proof.benchmark)
        return Measured(found, probabilities, proof)

    def _require_undisturbed(self, found: Benchmark) -> None:
        was_shared = found.verdict.name == "busy" or any(it.shared for it in found.levels)
        if self.tx.request.unattended and was_shared:
            raise _disturbed()


def _probabilities(subject: Subject[DeployedServer]) -> list[drift.Distribution]:
    if subject.kind != "chat" or not (probe := subject.probe()):
        return []
    return drift.sample(probe.instance.api, probe.stall)


def _require_no_client(target: NodeTarget) -> None:
    with suppress(TimeoutError):  # older builds reply only between two batches
        if (work := target.api.workload(QUICK_TIMEOUT)) and work.requests > 1:
            raise _disturbed()


def _disturbed() -> Failure:
    return refusal("", "clients used the server while it was timed", "Try again later.")
