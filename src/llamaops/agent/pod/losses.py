"""The checks of what clients ask, in a pod: a rollout must pass what its profile passed before."""

from dataclasses import dataclass, field

from ..client_checks import node
from ..errors import refusal
from ..probe.api import QUICK_TIMEOUT
from ..progress import report
from ..servers.base import Server
from ..state import checks, store
from ..state.checks import CheckResult
from ..state.own_checks import OwnChecks
from .settings import CHECKS, PodSettings

MAX_ROLLOUTS = 10  # as many as `kubectl rollout undo` can go back


@dataclass(frozen=True)
class Passed:
    rollout: str  # a digest
    results: tuple[CheckResult, ...]


@dataclass(frozen=True)
class Record:
    profiles: dict[str, tuple[Passed, ...]] = field(default_factory=dict)  # the latest first


def keeps_what_worked(server: Server, given: PodSettings) -> bool:
    """Run the checks, unless this rollout has passed them before."""
    record, profile = store.load(CHECKS, Record) or Record(), given.release.profile
    earlier = record.profiles.get(profile, ())
    build = server.find().api.request("/props", QUICK_TIMEOUT).get("build_info")  # a tag can move
    digest = store.digest(f"{store.dumps(given.release)} {build}")
    passed = next((it for it in earlier if it.rollout == digest), None)
    if not passed:
        before = earlier[0].results if earlier else ()
        passed = Passed(digest, _results(server, before))
        if _reports_a_loss(before, passed.results, given.accept_loss):
            return False
    kept = (passed, *(it for it in earlier if it is not passed))[:MAX_ROLLOUTS]
    store.save(CHECKS, Record(record.profiles | {profile: kept}))
    return True


def _results(server: Server, before: tuple[CheckResult, ...]) -> tuple[CheckResult, ...]:
    subjects = node.subjects(server, may_restart=False)
    results = tuple(it for each in subjects for it in node.examine(each, OwnChecks(), before))
    if any(subject.has_failed for subject in subjects):
        cause = "the server does not answer after the checks of what clients ask"
        raise refusal("", cause, "They are run again once it does.")
    return results


def _reports_a_loss(
    before: tuple[CheckResult, ...], after: tuple[CheckResult, ...], accepted: tuple[str, ...]
) -> bool:
    lost = [it for it in checks.losses(before, after) if it.name not in accepted]
    for it in lost:
        hint = f"Run `kubectl rollout undo`, or render with --accept-loss {it.name}."
        report("not ready", f"it has lost the check {it.name}: {it.detail}", (hint,))
    return bool(lost)
