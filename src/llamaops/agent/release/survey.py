"""What a deploy would do to the server, or why it is refused. Writes nothing."""

from dataclasses import dataclass

from .. import access, lock, server, settings, standing, store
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
    is_unverified: bool = False  # the server's last verdict is no good one of this start


def survey(node: Node, change: Change) -> Survey:
    before = store.load(settings.SETTINGS, Node)  # refuses a newer toolkit's node
    stack.refuse_if_foreign(node)
    release, current = draft(node, change), record.current()
    if current and before:
        stack.refuse_if_moved(before, node)
    outcomes = stack.differences(node, release, change.secrets_env)
    verified = current and current.is_same_as(release) and not record.PENDING.exists()
    if not verified and not any(outcome.differences for outcome in outcomes):
        outcomes.append(
            Outcome("release", (f"{release.profile} runs, and has not passed the gate",))
        )
    is_new_key = change.secrets_env not in (None, access.deployed(node))
    if is_new_key and not any(outcome.differences for outcome in outcomes):
        outcomes.append(Outcome("release", ("its secrets differ from those that were deployed",)))
    offered = (change.offer.template, change.offer.profiles.get(release.profile, release.env))
    notes = []
    if offered != (release.template, release.env):
        notes.append("a rollback went away from what your folder holds; --force applies it again")
    last, locked_by = standing.summary(), lock.holder("change")
    return Survey(outcomes, release.profile, notes, last, locked_by, _is_unverified())


def _is_unverified() -> bool:
    """A server in a crash loop looks, at any one moment, like one that runs."""
    container, last = server.inspect(), standing.recall()
    if not container or (not container.running and server.was_stopped(container)):
        return False
    return not (last and last.start == container.started_at and last.verdict.healthy)
