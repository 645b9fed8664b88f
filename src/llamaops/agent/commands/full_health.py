"""`health --full`: every check, on the server as it runs. It restarts nothing, and holds no request."""

from dataclasses import replace

from ..client_checks import depth
from ..client_checks.node import Subject, examine, subjects
from ..probe.health import Health
from ..servers import request_log
from ..servers.deployed import DeployedServer
from ..servers.verify import always, verify
from ..stack import served
from ..state import checks, lock, own_checks, releases, settings
from ..state.checks import CheckResult
from ..watchdog import notices


def check(model: str, at_depth: bool, tokens: int | None) -> Health:
    """With `at_depth`, also ask at so many tokens, or as deep as clients go."""
    node = settings.installed()
    deployed = DeployedServer(node)
    with lock.hold("server", "a full check of the server", wait=lock.LONG_WAIT):
        request_log.catch_up(deployed)
        health = verify(deployed, model, always)
        if health.verdict.name != "ok":
            return notices.add_to(health)
        serving, current = served.release(node), releases.current()
        own = own_checks.load(serving.own_checks if serving else "")
        is_recorded = serving and current and serving.profile == current.profile
        before = current.checks if current and is_recorded else ()
        results: list[CheckResult] = []
        deep: list[CheckResult] = []
        proven: dict[str, int] = {}
        has_lost_depth = False
        for subject in subjects(deployed, model, may_restart=False):
            results = [*examine(subject, own, before), *results]
            if subject.kind == "chat" and at_depth and not subject.has_failed:
                proof = depth.examine(subject, tokens or depth.of_clients(subject.profile))
                deep, proven[subject.profile] = [*proof.results, *deep], proof.tokens
                has_lost_depth |= _is_loss(proof, current.proven if current and is_recorded else {})
            elif subject.kind == "chat":
                deep.insert(0, _not_asked(subject))
        losses = {it: checks.loss(checks.counterpart(it, before), it) for it in results}
        lost = [it.name for it in losses.values() if it]
        if has_lost_depth:
            lost.append("depth")
        if serving == current:
            releases.add_checks(results, proven)
        shown = (*(losses[it] or it for it in results), *deep)
        health = replace(
            verify(deployed, model, always), checks=shown, lost=tuple(dict.fromkeys(lost))
        )
    return notices.add_to(health)


def _not_asked(subject: Subject[DeployedServer]) -> CheckResult:
    reason = "the server no longer answers" if subject.has_failed else "it runs only with --depth"
    return CheckResult("depth", "skipped", reason, model=subject.profile)


def _is_loss(proof: depth.Proof, proven: dict[str, int]) -> bool:
    """A failure beyond the proven depth is no loss. A prompt's length is only an estimate."""
    is_within = proof.level.level.depth <= 1.05 * proven.get(proof.benchmark.profile, 0)
    return is_within and any(it.result == "failed" for it in proof.results)
