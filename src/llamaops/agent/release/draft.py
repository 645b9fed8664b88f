"""Working out which release a change asks for. Reads the node, and writes nothing."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..errors import Failure, refusal
from ..profile import dotenv, reader
from ..resources.base import diff
from ..settings import Node
from ..store import digest
from ..system import read_text
from . import record
from .hub import Hub
from .record import Image, Release
from .stack import compose_file

Action = Literal["deploy", "switch-profile"]


@dataclass(frozen=True)
class Offer:
    """What the operator's folder holds for this node."""

    template: str
    profiles: dict[str, str]  # each as the node's .env
    first_profile: str
    first_image: Image


@dataclass(frozen=True)
class Change:
    action: Action
    who: str
    offer: Offer
    hub: Hub
    profile: str = ""
    force: bool = False  # overwrite hand edits
    accept_slower: bool = False  # forget the profile's baseline

    def __str__(self) -> str:
        return f"{' '.join(filter(None, (self.action, self.profile)))} by {self.who}"


def draft(node: Node, change: Change) -> Release:
    offer, current = change.offer, record.current()
    if current is None:
        if change.action != "deploy":
            raise refusal("", "this node has no release yet", "Run deploy.")
        env = offer.profiles[offer.first_profile]
        return _composed(Release(offer.first_profile, env, offer.template, "", offer.first_image))

    _refuse_edited_compose(node, change, current)
    release = _as_on_disk(node, change, current)
    if change.action == "switch-profile":
        return replace(release, profile=change.profile, env=offer.profiles[change.profile])
    env = offer.profiles.get(release.profile, release.env)
    if digest(env) not in current.passed_over:
        release = replace(release, env=env)
    if digest(offer.template) not in current.passed_over:
        release = _composed(replace(release, template=offer.template))
    return release


def _composed(release: Release) -> Release:
    return replace(release, compose=compose_file(release.template, release.image))


def _as_on_disk(node: Node, change: Change, current: Release) -> Release:
    """The current release, switched to whichever known profile has been copied over .env."""
    on_disk = read_text(node.env_file)
    if on_disk is None:
        return current
    configs = {
        path.stem: read_text(path) or "" for path in Path(node.stack_dir).glob("configs/*.env")
    }
    known = [(current.profile, current.env), *change.offer.profiles.items(), *configs.items()]
    claimed, meaning = dotenv.values(on_disk).get("PROFILE"), _meaning(on_disk)
    for name, env in sorted(known, key=lambda profile: profile[0] != claimed):
        if meaning and _meaning(env) == meaning:
            return replace(current, profile=name, env=env)
    if not change.force:
        raise _hand_edit(node.env_file, current.env, on_disk)
    return current


def _refuse_edited_compose(node: Node, change: Change, current: Release) -> None:
    on_disk = read_text(node.compose_file)
    offered = compose_file(change.offer.template, current.image)
    if on_disk not in (None, current.compose, offered) and not change.force:
        raise _hand_edit(node.compose_file, current.compose, on_disk or "")


def _meaning(env: str) -> dict[str, str] | None:
    try:
        return reader.read(env, "")
    except Failure:
        return None


def _hand_edit(path: Path, before: str, after: str) -> Failure:
    hint = "Put the edit in your own folder, or overwrite it with --force, which keeps a backup."
    return refusal(str(path), "was edited on the node", hint, diff(before, after))
