"""The checks of what clients ask, in a pod: a rollout must pass what its profile passed before."""

from dataclasses import dataclass, field

from ..client_checks import node
from ..progress import report
from ..servers.base import Server
from ..state import checks, store
from ..state.checks import CheckResult
from ..state.own_checks import OwnChecks
from .settings import CHECKS, PodSettings


@dataclass(frozen=True)
class Passed:
    release: str  # a digest
    results: tuple[CheckResult, ...]


@dataclass(frozen=True)
class Record:
    profiles: dict[str, Passed] = field(default_factory=dict)


def keeps_what_worked(server: Server, given: PodSettings) -> bool:
    """Run the checks, unless this release has passed them already."""
    record, profile = store.load(CHECKS, Record) or Record(), given.release.profile
    before, digest = (
        record.profiles.get(profile, Passed("", ())),
        store.digest(store.dumps(given.release)),
    )
    if before.release == digest:
        return True
    subjects = node.subjects(server, may_restart=False)
    results = [it for each in subjects for it in node.examine(each, OwnChecks(), before.results)]
    if any(subject.has_failed for subject in subjects):
        report("not ready", "the server no longer answers after the checks of what clients ask")
        return False
    lost = [it for it in checks.losses(before.results, results) if it.name not in given.accept_loss]
    for it in lost:
        hint = f"Run `kubectl rollout undo`, or render with --accept-loss {it.name}."
        report("not ready", f"it has lost the check {it.name}: {it.detail}", (hint,))
    if not lost:
        store.save(CHECKS, Record(record.profiles | {profile: Passed(digest, tuple(results))}))
    return not lost
