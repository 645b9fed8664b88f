"""What a deploy would do to the server, or why it is refused. Writes nothing."""

from dataclasses import dataclass

from .. import lock, settings, standing, store
from ..resources.base import Outcome
from ..settings import Node
from . import record, stack
from .change import Change
from .draft import draft


@dataclass(frozen=True)
class Survey:
    outcomes: list[Outcome]
    profile: str
    notes: list[str]
    standing: standing.Summary | None
    locked_by: str | None


def survey(node: Node, change: Change) -> Survey:
    before = store.load(settings.SETTINGS, Node)  # refuses a newer toolkit's node
    stack.refuse_if_foreign(node)
    release, current = draft(node, change), record.current()
    if current and before:
        stack.refuse_if_moved(before, node)
    outcomes = stack.differences(node, release)
    verified = current and current.is_same_as(release) and not record.PENDING.exists()
    if not verified and not any(outcome.differences for outcome in outcomes):
        outcomes.append(
            Outcome("release", (f"{release.profile} runs, and has not passed the gate",))
        )
    offered = (change.offer.template, change.offer.profiles.get(release.profile, release.env))
    notes = []
    if offered != (release.template, release.env):
        notes.append("a rollback went away from what your folder holds; --force applies it again")
    return Survey(outcomes, release.profile, notes, standing.summary(), lock.holder("change"))
