"""What worked must go on working: checking the old server and the new one, and refusing a loss."""

from collections.abc import Callable, Sequence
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
from ..state.checks import CheckResult
from ..state.releases import Release
from . import gate
from .transaction import Transaction


class LossGuard:
    """Follows one change. The caller holds the `server` lock, and has drained the old server."""

    def __init__(self, tx: Transaction, candidate: Release) -> None:
        self._tx = tx
        self._own = own_checks.load(candidate.own_checks)
        self._serving = served.release(tx.node)  # None for a hand-built stack
        self._old = _release_to_match(self._serving, candidate)
        self._old_is_current = self._old is not None and self._old == releases.current()
        self._before = self._still_relevant(self._old)
        self._refused: list[CheckResult] = []
        # A restart or a rollback starts what has been checked before.
        self._runs_checks = not (tx.request.is_repair and _twin(candidate))
        is_same_profile = not self._old or self._old.profile == candidate.profile
        self._refuses = self._runs_checks and is_same_profile and tx.request.action != "rollback"

    def check_the_old_server(self) -> None:
        """Run the checks that the old release has no result for, such as those that are new."""
        deployed = DeployedServer(self._tx.node)
        is_served = self._old == self._serving and self._tx.request.action != "rollback"
        if not self._runs_checks or not is_served or not _is_idle(deployed):
            return
        for subject in client_checks.subjects(deployed, may_restart=True):
            found = client_checks.examine(subject, self._own, (), _unless_in(self._before))
            self._before = [*found, *self._before]
        if self._old_is_current:
            releases.add_checks(self._before)

    def check_the_new_server(self, candidate: Release, *, was_kept: bool = False) -> Release:
        """Return the candidate with its results. `was_kept` says that the old server still runs."""
        old, twin = self._old, _twin(candidate)
        known = self._still_relevant(twin)
        if old and (old.has_server_of(candidate) or (was_kept and old == self._serving)):
            known, twin = self._before, old
        elif self._refuses:  # a loss that is on record gets its second try
            lost = list(checks.losses(self._before, known))
            known = [it for it in known if not any(map(it.is_like, lost))]
        results = self._complete(candidate, known) if self._runs_checks else known
        if results or self._runs_checks:  # a release of an earlier version has none
            self._judge(candidate, results, is_new=not twin)
        return replace(candidate, checks=tuple(results), proven=twin.proven if twin else {})

    def refuse_losses(self, candidate: Release, lost: Sequence[CheckResult]) -> None:
        """Refuse the candidate, unless the operator has accepted each loss."""
        accepted = self._tx.request.accept_loss or ()
        self._refused = [it for it in lost if it.name not in accepted]
        if not self._refused:
            return self._tell(candidate, lost)
        first, *others = merged = checks.merged(self._refused)
        names = ",".join(dict.fromkeys(it.name for it in merged))
        cause = f"no longer passes the check {_describe(candidate, first)}"
        details = (*first.output, *(f"also {_describe(candidate, it)}" for it in others))
        hint = f"Fix the profile or the build. If your clients can do without it, pass --accept-loss {names}."
        problem = Problem(candidate.profile, cause, hint, details, lasting=True)
        raise Failure(Exit.UNHEALTHY, problem)

    def explained(self, failure: Failure) -> Failure:
        """After a rollback, ask the restored server too. If that fails as well, say so."""
        lost = [it for it in self._refused if it.name != "depth"]
        if failure.code != Exit.ROLLED_BACK or not lost:
            return failure
        self._tx.hold.close()
        again: list[CheckResult] = []
        for subject in client_checks.subjects(DeployedServer(self._tx.node), may_restart=True):
            again += client_checks.examine(
                subject, self._own, self._before, lambda it: any(map(it.is_like, lost))
            )
        rechecked = [it for it in self._before if any(map(it.is_like, lost))]
        also_lost = list(checks.losses(rechecked, again)) if again else []
        if not all(any(map(it.is_like, also_lost)) for it in self._refused):
            return failure
        problem = failure.problems[0]
        cause = f"{problem.cause}; the old release now fails it too, so the change is not the cause"
        hint = f"Run health --full, and fix that first. Or pass --accept-loss {lost[0].name}."
        return Failure(failure.code, replace(problem, cause=cause, hint=hint, lasting=False))

    def _complete(self, candidate: Release, known: list[CheckResult]) -> list[CheckResult]:
        """Run the checks that have no result yet. The server must still answer after them."""
        deployed = DeployedServer(self._tx.node, self._tx.baselines(candidate))
        results: list[CheckResult] = []
        for subject in client_checks.subjects(deployed, may_restart=True):
            found = client_checks.examine(subject, self._own, self._before, _unless_in(known))
            require_answering(subject)
            results = [*(it for it in known if it.model == subject.profile), *found, *results]
        return results

    def _judge(self, candidate: Release, results: list[CheckResult], *, is_new: bool) -> None:
        lost = list(checks.losses(self._before, results))
        if self._refuses:
            # Taking a model out of a group is like a switch: the operator means it.
            dropped = _profiles(self._old) - _profiles(candidate)
            self.refuse_losses(candidate, [it for it in lost if it.model not in dropped])
            self._tell(candidate, [it for it in lost if it.model in dropped])
        else:
            kept = (it for it in releases.list_releases() if it.profile == candidate.profile)
            earlier = next(kept, None)
            lost += checks.losses(self._still_relevant(earlier), results) if is_new else ()
            self._tell(candidate, lost)
        for result in checks.merged(results) if is_new else ():
            if result.result == "failed" and result.name not in [it.name for it in lost]:
                report("note", f"it does not pass the check {_describe(candidate, result)}")

    def _tell(self, candidate: Release, lost: Sequence[CheckResult]) -> None:
        for result in {it.name: it for it in reversed(lost)}.values():
            report("lost", f"clients lose {_describe(candidate, result)}")

    def _still_relevant(self, release: Release | None) -> list[CheckResult]:
        """Leave out the results of own checks that have since been edited or removed."""
        results = release.checks if release else ()
        return [it for it in results if it.name in checks.BUILT_IN or it.part == self._own.digest]


def require_answering(subject: Subject) -> None:
    if subject.last and subject.has_failed:
        gate.require_ok(subject.profile, subject.server.health(subject.last))


def _release_to_match(serving: Release | None, candidate: Release) -> Release | None:
    """Choose the release whose abilities must be kept. An edit by hand does not lower them."""
    current = releases.current()
    is_recorded = serving and current and current.checks and current.profile == candidate.profile
    return current if is_recorded else serving


def _twin(candidate: Release) -> Release | None:
    """Find the latest kept release that runs the very same server."""
    return next((it for it in releases.list_releases() if it.has_server_of(candidate)), None)


def _is_idle(deployed: DeployedServer) -> bool:
    probes = [Probe(it).examine(PASSIVE) for it in deployed.instances(PASSIVE)]
    awake = [it for it in probes if it.verdict.name != "asleep"]
    workloads = (it.queue.read_workload() for it in awake)
    return all(it.is_undecided for it in awake) and not any(it and it.requests for it in workloads)


def _unless_in(known: Sequence[CheckResult]) -> Callable[[CheckResult], bool]:
    return lambda wanted: not any(it.is_like(wanted) and it.model == wanted.model for it in known)


def _profiles(release: Release | None) -> set[str]:
    return {member.profile for member in release.members} if release else set()


def _describe(candidate: Release, result: CheckResult) -> str:
    model = f" of {result.model}" if len(candidate.members) > 1 else ""
    return f"{result.name}{model}: {result.detail}"
