"""One unattended upgrade, as its timer runs it.

It asks for the same two changes as `upgrade --compare` on a fleet: the preflight, and then the rest.
Between them it waits for an idle server, and holds no lock.
"""

import re
from contextlib import suppress
from dataclasses import replace

from ..errors import Exit, Failure, as_failure
from ..images import build_cache, tags
from ..progress import report
from ..release import runner
from ..release.result import ChangeResult
from ..stack import safe_log
from ..state import history, lock, releases, settings, store
from ..state.change import Change, DesiredStack, HubConfig, Request
from ..state.releases import Image
from ..state.settings import NodeSettings
from ..system.files import read_text
from ..watchdog import outbox
from ..watchdog.alerts import Alert
from . import idle, newest, record

WHO = "auto-upgrade"
_SPEEDS = re.compile(r"[\w ,:]+ [\d.]+ -> [\d.]+ tok/s \([\w ,%+-]+\)")


def run_once() -> None:
    node = settings.installed()
    if not (given := store.load(record.SETTINGS, record.Settings)):
        return
    report_interruption(node)
    try:
        with lock.hold("upgrade", WHO):
            outcome = idle.reason_to_skip() or Upgrade(node, given).attempt()
    except Exception as error:
        problem = as_failure(error).problems[0]
        outcome = f"it was put off: {problem}"
        if str(problem) != record.load().trouble:
            _alert(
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
        action = f"{_name(running)} is serving. This build will not be tried again."
        _alert(node, "upgrade rejected", f"{outcome}, for the second time", action)
    else:
        _alert(node, "upgrade put off", outcome, "It is tried again on schedule.")


class Upgrade:
    def __init__(self, node: NodeSettings, given: record.Settings) -> None:
        self.node, self.given, self.old = node, given, _running()

    def attempt(self) -> str:
        """Return the outcome in words. An obstacle that is not the new build's fault is raised."""
        lock.wait_until_free("change")
        new, identity = newest.find(self.old, self.given.recipe.repository)
        served = {
            it for kept in releases.list_releases() for it in (kept.image.id, kept.image.commit)
        }
        before = record.load()
        if new.name and identity not in served:
            record.update(images=(*before.images, identity))
        if identity in served or identity in before.tried:
            record.update(trouble="")
            return f"there was nothing new to try after {self.old}"
        try:
            return self._try(new, identity)
        except Failure as failure:
            if not failure.problems[0].lasting:
                record.update(tried=before.tried)
                raise
            record.update(tried=(*before.tried, identity), trouble="")
            return self._rejected(new, failure)

    def _try(self, new: Image, identity: str) -> str:
        request = Request("upgrade", image=new, most_loss=self.given.most_loss, unattended=True)
        ready = self._change(replace(request, preflight_only=True)).prepared or new
        record.update(images=(*record.load().images, ready.id), waiting=_name(ready))
        if reason := idle.wait(self.node):
            return reason
        if _running() != self.old:
            return "the operator changed the build meanwhile"
        # Before the change, so that a build that takes the whole node down is not tried again.
        record.update(tried=(*record.load().tried, identity), trying=identity, waiting="")
        done = self._change(replace(request, image=ready))
        record.update(trouble="")
        speeds = "\n".join(map(str, done.shifts))
        reason = f"{_name(ready)} has replaced {_name(self.old)}, as release {done.release}"
        _alert(self.node, "upgraded", f"{reason}\n{speeds}", "Run rollback to undo it.")
        return f"{_name(ready)} was kept"

    def _change(self, request: Request) -> ChangeResult:
        nothing_new = DesiredStack("", {}, "", self.old)
        change = Change(
            request, WHO, nothing_new, HubConfig(self.given.hub_endpoint), self.given.recipe
        )
        return runner.launch(change, read_text(settings.AGENT) or "")

    def _rejected(self, new: Image, failure: Failure) -> str:
        problem = failure.problems[0]
        state = "failed to come back" if failure.code == Exit.UNHEALTHY else "is serving"
        safe_lines = [it for it in problem.details if safe_log.is_safe(it) or _SPEEDS.fullmatch(it)]
        action = f"{_name(self.old)} {state}. This build will not be tried again."
        reason = "\n".join([f"{new} was rejected: {problem.cause}", *safe_lines[-3:]])
        _alert(self.node, "upgrade rejected", reason, action)
        return f"{new} was rejected: {problem.cause}"


def _running() -> Image:
    return release.image if (release := releases.current()) else Image()


def _name(image: Image) -> str:
    """Name an image so that two of one tag can be told apart."""
    is_plain = image.name and "@" not in image.name
    return f"{image} ({image.tag.partition(':')[2]})" if is_plain else str(image)


def _alert(node: NodeSettings, title: str, reason: str, action: str, fix: str = "") -> None:
    outbox.add(node, Alert(node.name, "upgrade", title, reason, action, fix))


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
