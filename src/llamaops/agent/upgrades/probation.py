"""The week after an unattended upgrade, in which real traffic can still undo it."""

from contextlib import suppress
from dataclasses import replace

from .. import clock
from ..errors import Exit, Failure
from ..state import lock, releases, settings, store, usage
from ..state.change import Request
from ..state.releases import Image
from ..state.settings import NodeSettings
from . import idle, record, regressions
from .record import Probation
from .regressions import Regression
from .unattended import WHO, alert, change, name_of

WEEK = 7 * 86400 - 3600  # it ends before a weekly schedule comes round, even as the clocks change
MIN_WATCH = 2 * 86400  # of the old build, after an upgrade is undone


def begin(new: Image, identity: str, began: float) -> None:
    """Call this before the change, so that a power cut cannot leave a build without its probation.

    `began` is when the upgrade's run started, by the wall clock.
    """
    if old := releases.current():
        release, env = releases.next_number(), store.digest(old.env)
        record.update(probation=Probation(old.image, new, identity, release, began + WEEK, env))


def run_once() -> None:
    """Review the probation, as its timer does."""
    given = store.load(record.SETTINGS, record.Settings)
    if given and record.load().probation:
        with suppress(Failure), lock.hold("upgrade", WHO):
            review(settings.installed(), given)


def review(node: NodeSettings, given: record.Settings) -> None:
    """Go back, clear the build, or end the probation. The caller holds the `upgrade` lock."""
    probation, current = record.load().probation, releases.current()
    if not probation or not current:
        return
    image = current.image.id
    if probation.found and not probation.is_undone and image == probation.old.id:
        _tell_of_undoing(node, probation)  # the node went down before it could
    elif image != (probation.old if probation.is_undone else probation.new).id:
        record.update(probation=None)  # the build was rejected, or the operator has changed it
    elif found := _regressions(probation, image):
        if probation.is_undone:
            _clear(node, probation, found)
        else:
            _go_back(node, given, replace(probation, found=found))
    elif _is_over(probation):
        record.update(probation=None)


def _is_over(probation: Probation) -> bool:
    left = probation.ends - clock.now().timestamp()
    has_clock_gone_back = left > 2 * WEEK
    return left <= 0 or has_clock_gone_back


def _regressions(probation: Probation, image: str) -> tuple[Regression, ...]:
    """On the old build, only the troubles count for which the new one was undone."""
    recent = usage.of_last(usage.RECENT_DAYS)
    before = [
        it for it in recent if it.release < probation.release and it.image == probation.old.id
    ]
    after = [it for it in recent if it.release >= probation.release and it.image == image]
    found = regressions.find(before, after, probation.env)
    topics = [it.topic for it in probation.found]
    return tuple(it for it in found if not probation.is_undone or it.topic in topics)


def _go_back(node: NodeSettings, given: record.Settings, probation: Probation) -> None:
    try:
        if idle.wait(node) or not _is_still_next(probation):
            return
        record.update(probation=probation)
        change(given, Request("rollback", previous_build=True, unattended=True))
    except Failure as failure:
        _tell_of_obstacle(node, _reason(probation), failure)
    else:
        _tell_of_undoing(node, probation)


def _tell_of_undoing(node: NodeSettings, probation: Probation) -> None:
    ends = max(probation.ends, clock.now().timestamp() + MIN_WATCH)
    outcome = f"{name_of(probation.new)} was undone: {probation.found[0].words}"
    record.update(
        probation=replace(probation, is_undone=True, ends=ends), outcome=outcome, trouble=""
    )
    action = f"{name_of(probation.old)} is serving again. This build will not be tried again."
    alert(node, "upgrade undone", _reason(probation), action)


def _reason(probation: Probation) -> str:
    first = f"real traffic goes clearly worse on {name_of(probation.new)}"
    return "\n".join([first, *(it.words for it in probation.found)])


def _is_still_next(probation: Probation) -> bool:
    current, previous = releases.current(), releases.previous_build()
    builds = [it.image.id for it in (current, previous) if it]
    return builds == [probation.new.id, probation.old.id]


def _tell_of_obstacle(node: NodeSettings, reason: str, failure: Failure) -> None:
    """A busy server is tried again at the next review. An old build that fails to start is not."""
    problem = failure.problems[0]
    has_failed = failure.code in (Exit.ROLLED_BACK, Exit.UNHEALTHY)
    if has_failed or str(problem) != record.load().trouble:
        action = f"The node could not go back: {problem}"
        alert(node, "upgrade is worse", reason, action, "Run rollback --build.")
    record.update(trouble=str(problem))
    if has_failed:
        record.update(probation=None)


def _clear(node: NodeSettings, probation: Probation, shared: tuple[Regression, ...]) -> None:
    new, old = name_of(probation.new), name_of(probation.old)
    reason = "\n".join(
        [f"{old} does the same, so {new} was not the cause", *(it.words for it in shared)]
    )
    fix = "Look at what else has changed: the clients, the host or the card."
    record.update(probation=None, cleared=probation.identity, outcome=f"{new} was not at fault")
    alert(node, "upgrade not at fault", reason, f"{new} may be tried again on schedule.", fix)
