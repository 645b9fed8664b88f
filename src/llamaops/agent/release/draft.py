"""Working out which release a change asks for. Reads the node, and writes nothing."""

from dataclasses import replace

from ..errors import refusal
from ..settings import Node
from ..store import digest
from . import edits, record
from .change import Change, Offer
from .record import Release
from .stack import compose_file


def draft(node: Node, change: Change) -> Release:
    """The inventory's profile and image start a node off. After that the node's stand."""
    request, offer, current = change.request, change.offer, record.current()
    if current is None:
        if request.action != "deploy":
            raise refusal("", "this node has no release yet", "Run deploy.")
        env = offer.profiles[offer.first_profile]
        return _composed(Release(offer.first_profile, env, offer.template, "", offer.first_image))

    release = edits.as_on_disk(node, change, current)
    match request.action:
        case "deploy":
            return _updated(release, offer, force=request.force)
        case "switch-profile" | "tune":
            env = offer.profiles[request.profile]
            return replace(release, profile=request.profile, env=env, edited_by_hand=False)
        case "upgrade" if request.image:
            return _composed(replace(release, image=request.image))
        case "rebuild":
            return _composed(replace(release, image=replace(release.image, id="")))
        case "rollback":
            earlier = _earlier(current, request.release)
            left_behind = (offer.template, offer.profiles.get(earlier.profile, ""))
            return replace(earlier, passed_over=tuple(map(digest, left_behind)))
    return release


def still_passed_over(release: Release, offer: Offer) -> tuple[str, ...]:
    """An inventory text that has since been edited, or applied, is no longer held back."""
    offered = {offer.template, offer.profiles.get(release.profile, "")}
    unapplied = set(map(digest, offered - {release.template, release.env}))
    return tuple(text for text in release.passed_over if text in unapplied)


def _updated(release: Release, offer: Offer, *, force: bool) -> Release:
    """Take the inventory's edits to the active profile and to the Compose template."""
    held_back = () if force else release.passed_over
    env = offer.profiles.get(release.profile)
    if env and digest(env) not in held_back:
        release = replace(release, env=env, edited_by_hand=False)
    if digest(offer.template) not in held_back:
        release = _composed(replace(release, template=offer.template))
    return release


def _composed(release: Release) -> Release:
    return replace(release, compose=compose_file(release.template, release.image))


def _earlier(current: Release, number: int | None) -> Release:
    others = [release for release in record.kept() if release.number != current.number]
    for release in others:
        if number in (None, release.number):
            return release
    if number == current.number:
        raise refusal("", f"release {number} is the current one", "To start it anew, run restart.")
    kept = [f"{release.number}: {release.profile} on {release.image}" for release in others]
    cause = f"release {number} is not kept" if number is not None else "there is no earlier release"
    raise refusal("", cause, f"The last {record.KEPT} are kept; `history` lists them.", kept)
