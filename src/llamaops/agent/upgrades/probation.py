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


def begin(old: Image, identity: str, began: float) -> None:
    """`began` is when the upgrade's run started, by the wall clock."""
    if new := releases.current():
        record.update(probation=Probation(old, new.image, identity, new.number, began + WEEK))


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
        return None
    expected = probation.old if probation.undone_for else probation.new
    if current.image.id != expected.id:  # the operator has changed the build
        return record.update(probation=None)
    found = _regressions(probation, expected.id)
    shared = [it for it in found if it.topic in probation.undone_for]
    if shared:
        _clear(node, probation, shared)
    elif found and not probation.undone_for:
        _go_back(node, given, probation, found)
    elif not 0 < probation.ends - clock.now().timestamp() <= 2 * WEEK:
        record.update(probation=None)
    return None


def _regressions(probation: Probation, image: str) -> list[Regression]:
    recent = usage.of_last(usage.RECENT_DAYS)
    before = [
        it for it in recent if it.release < probation.release and it.image == probation.old.id
    ]
    after = [it for it in recent if it.release >= probation.release and it.image == image]
    return list(regressions.find(before, after))


def _go_back(
    node: NodeSettings, given: record.Settings, probation: Probation, found: list[Regression]
) -> None:
    new, old = name_of(probation.new), name_of(probation.old)
    reason = "\n".join([f"real traffic goes clearly worse on {new}", *(it.words for it in found)])
    try:
        if idle.wait(node) or not _is_still_next(probation):
            return
        change(given, Request("rollback", previous_build=True, unattended=True))
    except Failure as failure:
        _tell_of_obstacle(node, reason, failure)
        return
    ends = clock.now().timestamp() + WEEK
    undone = replace(probation, undone_for=tuple(it.topic for it in found), ends=ends)
    record.update(probation=undone, outcome=f"{new} was undone: {found[0].words}", trouble="")
    alert(
        node,
        "upgrade undone",
        reason,
        f"{old} is serving again. This build will not be tried again.",
    )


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


def _clear(node: NodeSettings, probation: Probation, shared: list[Regression]) -> None:
    new, old = name_of(probation.new), name_of(probation.old)
    reason = "\n".join(
        [f"{old} does the same, so {new} was not the cause", *(it.words for it in shared)]
    )
    fix = "Look at what else has changed: the clients, the host or the card."
    record.update(probation=None, cleared=probation.identity, outcome=f"{new} was not at fault")
    alert(node, "upgrade not at fault", reason, f"{new} may be tried again on schedule.", fix)
