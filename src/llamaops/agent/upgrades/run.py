"""One unattended upgrade, as its timer runs it.

It asks for the same two changes as `upgrade --compare` on a fleet: the preflight, and then the rest.
Between them it waits for an idle server, and holds no lock.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from .. import clock
from ..bench import drift
from ..errors import Exit, Failure, as_failure, refusal
from ..images import build_cache, tags
from ..progress import report
from ..release.result import ChangeResult
from ..stack import safe_log
from ..state import checks, history, lock, releases, settings, store
from ..state.change import Request
from ..state.releases import Image
from ..state.settings import NodeSettings
from . import idle, newest, probation, record
from .unattended import WHO, alert, change, name_of

_SPEEDS = re.compile(r"[\w ,:]+ [\d.]+ -> [\d.]+ tok/s \([\w ,%+-]+\)")


def run_once() -> None:
    node = settings.installed()
    if not (given := store.load(record.SETTINGS, record.Settings)):
        return
    report_interruption(node)
    try:
        with lock.hold("upgrade", WHO, wait=60):
            outcome = idle.reason_to_skip() or Upgrade(node, given).attempt()
    except Exception as error:
        problem = as_failure(error).problems[0]
        outcome = f"it was put off: {problem}"
        if str(problem) != record.load().trouble:
            alert(
                node,
                "upgrade put off",
                str(problem),
                "It is tried again on schedule.",
                problem.hint,
            )
            record.update(trouble=str(problem))
    report("upgrade", outcome)
    record.update(time=history.now(), outcome=outcome, waiting="", trying="")
    with suppress(Failure), lock.hold("change", f"{WHO}, to remove its unused images"):
        _remove_unused(given)


def report_interruption(node: NodeSettings) -> None:
    """Tell the operator of an upgrade that a power cut has ended. Its build gets one more try."""
    last = record.load()
    if not (last.trying or last.waiting) or lock.holder("upgrade"):
        return
    running = _running()
    if last.trying in ("", running.id, running.commit):  # the server was not touched, or it passed
        record.update(waiting="", trying="")
        return
    is_again = last.interrupted == last.trying
    tried = last.tried if is_again else tuple(it for it in last.tried if it != last.trying)
    outcome = "the node went down in the middle of it"
    record.update(tried=tried, interrupted=last.trying, waiting="", trying="")
    record.update(time=history.now(), outcome=outcome)
    if is_again:
        action = f"{name_of(running)} is serving. This build will not be tried again."
        alert(node, "upgrade rejected", f"{outcome}, for the second time", action)
    else:
        alert(node, "upgrade put off", outcome, "It is tried again on schedule.")


class Upgrade:
    def __init__(self, node: NodeSettings, given: record.Settings) -> None:
        self.node, self.given, self.old = node, given, _running()
        self.began = clock.now().timestamp()

    def attempt(self) -> str:
        """Return the outcome in words. An obstacle that is not the new build's fault is raised."""
        lock.wait_until_free("change")
        probation.review(self.node, self.given)
        if _running() != self.old:
            return record.load().outcome
        if record.load().probation:
            return "no build was tried, since the last one is still being judged"
        new, identity = newest.find(self.old, self.given.recipe.repository)
        served = {
            it for kept in releases.list_releases() for it in (kept.image.id, kept.image.commit)
        }
        before = record.load()
        if new.name and identity not in served:
            record.update(images=(*before.images, identity))
        is_running = identity in (self.old.id, self.old.commit)
        was_tried = identity in served or identity in before.tried
        if is_running or (was_tried and identity != before.cleared):
            record.update(trouble="")
            return f"there was nothing new to try after {self.old}"
        try:
            return self._try(new, identity)
        except Failure as failure:
            if not failure.problems[0].lasting:
                record.update(tried=before.tried)
                raise
            record.update(tried=(*before.tried, identity), trouble="", cleared="")
            return self._rejected(new, failure)

    def _try(self, new: Image, identity: str) -> str:
        request = Request("upgrade", image=new, most_loss=self.given.most_loss, unattended=True)
        ready = change(self.given, replace(request, preflight_only=True)).prepared or new
        record.update(images=(*record.load().images, ready.id), waiting=name_of(ready))
        if reason := idle.wait(self.node) or self._reason_to_stop():
            return reason
        # Before the change, so that a build that takes the whole node down is not tried again.
        record.update(tried=(*record.load().tried, identity), trying=identity, waiting="")
        probation.begin(ready, identity, self.began)
        try:
            done = self._compare(replace(request, image=ready))
        except Failure:
            record.update(probation=None)
            raise
        record.update(trouble="", cleared="")
        reason = f"{name_of(ready)} has replaced {name_of(self.old)}, as release {done.release}"
        action = "It is on probation for a week. Run rollback --build to undo it."
        alert(self.node, "upgraded", "\n".join([reason, *_findings(done)]), action)
        return f"{name_of(ready)} was kept"

    def _compare(self, request: Request) -> ChangeResult:
        """One measurement can be unlucky, so both builds are timed again before one is banned."""
        try:
            return change(self.given, request)
        except Failure as failure:
            if failure.code != Exit.ROLLED_BACK or not failure.problems[0].may_be_chance:
                raise
            report("note", f"{failure}, so the comparison is repeated")
        if reason := idle.wait(self.node) or self._reason_to_stop():
            raise refusal("", f"the comparison could not be repeated: {reason}", "")
        return change(self.given, request)

    def _reason_to_stop(self) -> str:
        return "the operator changed the build meanwhile" if _running() != self.old else ""

    def _rejected(self, new: Image, failure: Failure) -> str:
        problem = failure.problems[0]
        state = "failed to come back" if failure.code == Exit.UNHEALTHY else "is serving"
        safe_lines = [it for it in problem.details if safe_log.is_safe(it) or _SPEEDS.fullmatch(it)]
        action = f"{name_of(self.old)} {state}. This build will not be tried again."
        reason = "\n".join([f"{new} was rejected: {problem.cause}", *safe_lines[-3:]])
        alert(self.node, "upgrade rejected", reason, action)
        return f"{new} was rejected: {problem.cause}"


def _findings(done: ChangeResult) -> Iterator[str]:
    yield from map(str, done.shifts)
    yield from (drift.describe(*it) for it in done.drift.items())
    for model, names in checks.abilities(done.health.checks).items():
        yield f"{model} passes {', '.join(names)}"


def _running() -> Image:
    return release.image if (release := releases.current()) else Image()


def _remove_unused(given: record.Settings) -> None:
    """Remove the images that it fetched and no kept release needs, and keep the build cache small."""
    if not (fetched := set(record.load().images)):
        return
    needed = {release.image.id for release in releases.list_releases()}
    for image in tags.unused(needed):
        if image.id in fetched:
            image.remove()
    record.update(images=tuple(sorted(fetched & needed)))
    build_cache.prune(keep_bytes=int(given.recipe.space_gib * 2**30))
