"""What worked must go on working: checking the old server and the new one, and refusing a loss."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from ..client_checks import node as client_checks
from ..client_checks.node import Subject
from ..errors import Exit, Failure, Problem
from ..probe.checks import PASSIVE
from ..probe.probe import Probe
from ..progress import report
from ..servers.deployed import DeployedServer
from ..stack import served
from ..state import checks, own_checks, releases
from ..state.checks import BUILT_IN, CheckResult
from ..state.own_checks import OwnChecks
from ..state.releases import Release
from . import gate
from .transaction import Transaction


class LossGuard:
    """Follows one change. The caller holds the `server` lock."""

    def __init__(self, tx: Transaction, candidate: Release) -> None:
        self._tx = tx
        self._own_digest = candidate.own_checks
        current, serving = releases.current(), served.release(tx.node)
        # An edit by hand does not lower what its profile must keep.
        is_on_record = (
            serving and current and current.checks and current.profile == candidate.profile
        )
        self._old = current if is_on_record else serving  # None for a hand-built stack
        self._old_is_served = self._old == serving
        self._old_is_current = self._old is not None and self._old == current
        self._before = self._results_of(self._old)
        self._assumed: list[CheckResult] = []  # those of `_before` that were not run
        self._refused: list[CheckResult] = []

        is_restart = tx.request.is_repair and current and current.has_server_of(candidate)
        self._runs_checks = not is_restart and tx.request.action != "rollback"
        is_same_profile = not self._old or self._old.profile == candidate.profile
        self._refuses = self._runs_checks and is_same_profile
        self._own = own_checks.load(self._own_digest) if self._runs_checks else OwnChecks()

    def check_the_old_server(self) -> None:
        """Run the checks that the old release has no result for. It has been drained."""
        if not self._runs_checks:
            return
        deployed = DeployedServer(self._tx.node)
        was_idle = self._old_is_served and _is_idle(deployed)
        if was_idle:
            for subject in client_checks.subjects(deployed, may_restart=True):
                found = client_checks.examine(subject, self._own, (), _unless_in(self._before))
                self._before = [*found, *self._before]
            if self._old_is_current:
                releases.add_checks(self._before)
        if self._old:
            self._keep_own_passes(self._old)
            if not self._old.checks and not was_idle:
                report("note", "the old server cannot be checked now, so a loss would not be seen")

    def check_the_new_server(self, candidate: Release, *, was_kept: bool = False) -> Release:
        """Return the candidate with its results. `was_kept` says that the old server still runs."""
        old = self._old
        if old and (old.has_server_of(candidate) or (was_kept and self._old_is_served)):
            twin: Release | None = old
            known = [it for it in self._before if it not in self._assumed]
        else:
            twin = next(
                (it for it in releases.list_releases() if it.has_server_of(candidate)), None
            )
            known = self._reusable(twin)
        results = self._complete(candidate, known) if self._runs_checks else known
        if results or self._runs_checks:  # a rollback may have none
            self._judge(candidate, results, on_record=twin.checks if twin else ())
        return replace(candidate, checks=tuple(results), proven=twin.proven if twin else {})

    def refuse_losses(self, candidate: Release, lost: Sequence[CheckResult]) -> None:
        """Refuse the candidate, unless the operator has accepted each loss."""
        accepted = self._tx.request.accept_loss or ()
        self._refused = [it for it in lost if it.name not in accepted]
        if not self._refused:
            return _tell(candidate, lost)
        first, *others = merged = checks.merged(self._refused)
        names = ",".join(dict.fromkeys(it.name for it in merged))
        cause = f"no longer passes the check {_describe(candidate, first)}"
        details = (*first.output, *(f"also {_describe(candidate, it)}" for it in others))
        accept = f"If your clients can do without it, pass --accept-loss {names}."
        problem = Problem(
            candidate.profile, cause, f"Fix the profile or the build. {accept}", details
        )
        # At depth, the old build was asked only once.
        raise Failure(
            Exit.UNHEALTHY, replace(problem, lasting=True, may_be_chance=names == "depth")
        )

    def explained(self, failure: Failure) -> Failure:
        """After a rollback, ask the restored server too. If that fails as well, say so."""
        refused = self._refused
        if failure.code != Exit.ROLLED_BACK or not refused or refused[0].name == "depth":
            return failure
        self._tx.hold.close()
        was_refused = _among(refused)
        again: list[CheckResult] = []
        with suppress(Failure, OSError):
            for subject in client_checks.subjects(DeployedServer(self._tx.node), may_restart=True):
                again += client_checks.examine(subject, self._own, self._before, was_refused)
                if subject.last and subject.has_failed:
                    broken = Problem(
                        subject.profile, f"is now {subject.last.verdict}", "Run doctor."
                    )
                    return Failure(Exit.UNHEALTHY, *failure.problems, broken)
        also_lost = list(checks.losses(list(filter(was_refused, self._before)), again))
        if not again or not all(map(_among(also_lost), refused)):
            return failure
        problem = failure.problems[0]
        cause = f"{problem.cause}; the old release now fails it too, so the change is not the cause"
        hint = f"Run health --full, and fix that first. Or pass --accept-loss {refused[0].name}."
        return Failure(failure.code, replace(problem, cause=cause, hint=hint, lasting=False))

    def _keep_own_passes(self, old: Release) -> None:
        """If the old server could not run the edited own checks, their earlier passes count."""
        is_missing = _unless_in(self._before)
        earlier = (it for it in old.checks if it.name in self._own.names and it.works)
        renamed = (replace(it, part=self._own_digest) for it in earlier)
        self._assumed = list(filter(is_missing, renamed))
        self._before += self._assumed

    def _reusable(self, twin: Release | None) -> list[CheckResult]:
        """Take the results of a kept release that runs the very same server."""
        known = [checks.carried(self._before, it) for it in self._results_of(twin)]
        if not self._refuses:
            return known
        is_lost = _among(list(checks.losses(self._before, known)))
        return [it for it in known if not is_lost(it)]  # a loss on record gets its second try

    def _complete(self, candidate: Release, known: list[CheckResult]) -> list[CheckResult]:
        """Run the checks that have no result yet. The server must still answer after them."""
        deployed = DeployedServer(self._tx.node, self._tx.baselines(candidate))
        results: list[CheckResult] = []
        for subject in client_checks.subjects(deployed, may_restart=True):
            found = client_checks.examine(subject, self._own, self._before, _unless_in(known))
            require_answering(subject)
            results = [*(it for it in known if it.model == subject.profile), *found, *results]
        return results

    def _judge(
        self, candidate: Release, results: list[CheckResult], on_record: Sequence[CheckResult]
    ) -> None:
        lost = list(checks.losses(self._before, results))
        if self._refuses:
            # Taking a model out of a group is like a switch: the operator means it.
            dropped = _profiles(self._old) - _profiles(candidate)
            self.refuse_losses(candidate, [it for it in lost if it.model not in dropped])
            _tell(candidate, [it for it in lost if it.model in dropped])
        else:
            if not on_record:  # its profile or its build has changed since it was last served
                kept = (it for it in releases.list_releases() if it.profile == candidate.profile)
                lost += checks.losses(self._results_of(next(kept, None)), results)
            _tell(candidate, lost)
        failed = [
            it
            for it in checks.merged(filter(_unless_in(on_record), results))
            if it.result == "failed"
        ]
        for result in (it for it in failed if it.name not in {loss.name for loss in lost}):
            hint = ("`health --full` shows its output.",) if result.output else ()
            report("note", f"it does not pass the check {_describe(candidate, result)}", hint)

    def _results_of(self, release: Release | None) -> list[CheckResult]:
        """Leave out the results of own checks that have since been edited or removed."""
        results = release.checks if release else ()
        return [it for it in results if it.name in BUILT_IN or it.part == self._own_digest]


def require_answering(subject: Subject[DeployedServer]) -> None:
    if subject.last and subject.has_failed:
        gate.require_ok(subject.profile, subject.server.health(subject.last))


def _is_idle(deployed: DeployedServer) -> bool:
    probes = [Probe(it).examine(PASSIVE) for it in deployed.instances(PASSIVE)]
    awake = [it for it in probes if it.verdict.name != "asleep"]
    workloads = (it.queue.read_workload() for it in awake)
    return all(it.is_undecided for it in awake) and not any(it and it.requests for it in workloads)


def _among(results: Sequence[CheckResult]) -> Callable[[CheckResult], bool]:
    return lambda result: any(map(result.is_like, results))


def _unless_in(known: Sequence[CheckResult]) -> Callable[[CheckResult], bool]:
    return lambda wanted: not any(it.is_like(wanted) and it.model == wanted.model for it in known)


def _profiles(release: Release | None) -> set[str]:
    return {member.profile for member in release.members} if release else set()


def _tell(candidate: Release, lost: Sequence[CheckResult]) -> None:
    first_of_each = {it.name: it for it in reversed(lost)}
    for result in reversed(first_of_each.values()):
        report("lost", f"clients lose {_describe(candidate, result)}")


def _describe(candidate: Release, result: CheckResult) -> str:
    model = f" of {result.model}" if len(candidate.members) > 1 else ""
    return f"{result.name}{model}: {result.detail}"
