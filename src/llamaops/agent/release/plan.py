"""Working out which release a change asks for, and what it would do to the server. Writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

from .. import wire
from ..errors import Failure, refusal
from ..profile import dotenv, exposure
from ..resources.base import Outcome
from ..stack import edits, release_files, server
from ..stack.release_files import compose_file
from ..state import access, last_verdict, lock, releases, settings, store
from ..state.change import Change, DesiredStack
from ..state.releases import Image, Release
from ..state.settings import GateSettings, NodeSettings
from ..state.store import digest
from ..system.files import read_text
from ..verdict import Verdict


@dataclass(frozen=True)
class ReleasePlan:
    outcomes: list[Outcome]
    profile: str
    notes: list[str]
    last_known: last_verdict.Summary | None
    locked_by: str | None
    is_unverified: bool = False  # the running server has had no healthy verdict since it started
    steps: tuple[str, ...] = ()  # what happens to the server, in words
    is_first: bool = False  # the node has no release yet
    image: Image | None = None
    settings: GateSettings | None = None  # that the node keeps until a new release has passed


def plan_release(node: NodeSettings, change: Change) -> ReleasePlan:
    before = store.load(settings.SETTINGS, NodeSettings)  # this refuses a node of a newer llamaops
    release_files.refuse_if_foreign(node)
    release, current = candidate_for(node, change), releases.current()
    require_key_if_needed(
        release, access.deployed(node) if change.secrets_env is None else change.secrets_env
    )
    if current and before:
        release_files.refuse_if_moved(before, node)
    kept = before.with_gate(current.settings).gate if current and before else None
    outcomes = release_files.differences(node, release, change.secrets_env)
    outcomes += changed_settings(kept, release.settings)
    verified = current and current.is_same_as(release) and not releases.PENDING.exists()
    if not verified and not any(outcome.differences for outcome in outcomes):
        outcomes.append(
            Outcome("release", (f"{release.profile} is running, but has not been verified",))
        )
    is_new_key = change.secrets_env not in (None, access.deployed(node))
    if is_new_key and not any(outcome.differences for outcome in outcomes):
        outcomes.append(Outcome("release", ("its secrets differ from those that were deployed",)))
    notes = []
    if set(_texts(change.desired, release.profile)) - set(_own_texts(release)):
        notes.append(
            "your profile, template or a setting was rolled back here, "
            "so it is not applied unless you --force"
        )
    steps = (describe_start(release),) if any(it.differences for it in outcomes) else ()
    if steps and current and not is_new_key and keeps_server(node, current, release):
        steps = ("leave the server running, and verify it",)
    if current and not steps and not server.STOPPED.exists():
        outcomes += own_services(node, current)
    return ReleasePlan(
        outcomes,
        release.profile,
        notes,
        _last_verdict(),
        lock.holder("change"),
        _is_unverified(),
        steps,
        is_first=not current,
        image=release.image,
        settings=kept,
    )


def changed_settings(before: GateSettings | None, after: GateSettings | None) -> list[Outcome]:
    if not before or not after or before == after:
        return []
    old, new = wire.encode(before), wire.encode(after)
    lines = tuple(f"{name}: {old[name]} -> {new[name]}" for name in new if old[name] != new[name])
    return [Outcome("the settings that verify the server", lines)]


def own_services(node: NodeSettings, current: Release) -> list[Outcome]:
    """Return what differs in the other services, and in the secrets that the operator's file names."""
    if release_files.OWN_PART not in current.compose and not server.NEIGHBOURS_RECORD.exists():
        return []  # most nodes, which then need none of these imports
    from ..stack import neighbours, project

    container = server.inspect()
    is_stale = container and container.running and project.has_stale_secrets(node, container)
    stale = [Outcome(server.CONTAINER, ("it was started with other secrets",))] if is_stale else []
    return stale + neighbours.differences(node)


def keeps_server(node: NodeSettings, current: Release, candidate: Release) -> bool:
    """Return whether the running container is just what the candidate would start."""
    from ..stack import project

    container, secrets_env = server.inspect(), access.deployed(node)
    if not container or not container.running:
        return False
    dropped = (current.values.keys() - candidate.values.keys()) & container.env.keys()
    if dropped or release_files.mismatch(container, candidate, access.key_in(secrets_env)):
        return False
    if dotenv.values(read_text(node.env_file) or "") != candidate.values:
        return False
    if read_text(node.compose_file) not in (current.compose, candidate.compose):
        return False  # it may have been started from a hand edit
    try:
        if project.has_stale_secrets(node, container):
            return False
        if candidate.compose == current.compose:
            return True
        before, after = (
            project.of_release(node, replace(candidate, compose=it.compose), secrets_env)
            for it in (current, candidate)
        )
    except Failure:  # the preflight reports it
        return False
    return before.effective(before.service) == after.effective(after.service)


def describe_start(release: Release) -> str:
    current = releases.current()
    fallback = f"; if it fails, go back to release {current.number}" if current else ""
    has_tunnel = exposure.TUNNEL in dict(release.flags())
    tunnel = f". Its {exposure.TUNNEL} opens a tunnel from outside to the server" * has_tunnel
    return f"start {release.profile} on {release.image} and verify it{fallback}{tunnel}"


def require_key_if_needed(
    release: Release, secrets_env: str, variables: Mapping[str, str] | None = None
) -> None:
    """`variables` are the server's own, which the operator's Compose file can add to."""
    if not access.key_in(secrets_env):
        flags = chain(release.flags(), exposure.flags_in((), variables or {}))
        exposure.refuse_if_open(release.profile, release.values["HOST"], flags)


def _last_verdict() -> last_verdict.Summary | None:
    """Return the last verdict, unless the server has been stopped since."""
    container = server.inspect()
    if not (container and container.running) and server.was_stopped(container):
        return last_verdict.Summary(Verdict("stopped", "the operator stopped the server"), 0)
    return last_verdict.summary()


def _is_unverified() -> bool:
    """Return whether this start of the server lacks a healthy verdict.

    A crash loop can look like running.
    """
    container = server.inspect()
    if not container or (not container.running and server.was_stopped(container)):
        return False
    lasts = last_verdict.each().values()
    is_of_this_start = all(last.start.startswith(container.started_at) for last in lasts)
    return not (lasts and is_of_this_start and all(last.verdict.healthy for last in lasts))


def candidate_for(node: NodeSettings, change: Change) -> Release:
    """Return the release that a change asks for.

    The inventory's profile and image are used by the first deploy only. Later deploys keep those
    that the node is running.
    """
    request, desired, current = change.request, change.desired, releases.current()
    if current is None:
        if not request.is_deploy:
            raise refusal("", "this node has no release yet", "Run deploy.")
        env = desired.profiles[desired.first_profile]
        first = Release(desired.first_profile, env, desired.template, "", desired.first_image)
        return _composed(replace(first, gpu=_image_gpu(desired), settings=desired.settings))

    release = edits.as_on_disk(node, change, current)
    match request.action:
        case "deploy":
            return _updated(release, desired, force=request.force)
        case "switch-profile" | "tune":
            env = desired.profiles[request.profile]
            switched = replace(release, profile=request.profile, env=env, edited_by_hand=False)
            return _composed(switched)
        case "upgrade" if request.image:
            return _composed(replace(release, image=request.image))
        case "rebuild":
            return _composed(replace(release, image=replace(release.image, id="")))
        case "rollback":
            earlier = _earlier(current, request.release)
            earlier = replace(earlier, settings=earlier.settings or current.settings)
            left_behind = map(digest, _texts(desired, earlier.profile))
            return _composed(replace(earlier, passed_over=tuple(left_behind)))
    return _composed(release)


def still_passed_over(release: Release, desired: DesiredStack) -> tuple[str, ...]:
    """Return the rolled-back texts that stay unapplied. One that was edited or applied is dropped."""
    if not desired.template:  # the node itself has asked for this change
        return release.passed_over
    unapplied = set(_texts(desired, release.profile)) - set(_own_texts(release))
    return tuple(text for text in release.passed_over if text in map(digest, unapplied))


def _texts(desired: DesiredStack, profile: str) -> list[str]:
    """List what a deploy would give the release of a profile. A rollback holds these back."""
    env = [desired.profiles[profile]] if profile in desired.profiles else []
    return [desired.template, *env, _as_text(desired.settings)]


def _own_texts(release: Release) -> list[str]:
    return [release.template, release.env, _as_text(release.settings)]


def _as_text(gate: GateSettings | None) -> str:
    return store.dumps(gate) if gate else ""


def _image_gpu(desired: DesiredStack) -> str:
    return (
        desired.settings.gpu
        if desired.settings and desired.settings.gpu != settings.DEFAULT_GPU
        else ""
    )


def _updated(release: Release, desired: DesiredStack, *, force: bool) -> Release:
    """Take the inventory's edits to the active profile, the Compose template and the settings."""
    held_back = () if force else release.passed_over
    if digest(_as_text(desired.settings)) not in held_back:
        release = replace(release, settings=desired.settings)
        if release.gpu != _image_gpu(
            desired
        ):  # its image and its files are for another kind of card
            release = replace(release, image=desired.first_image, gpu=_image_gpu(desired))
            held_back = ()
    env = desired.profiles.get(release.profile)
    if env and digest(env) not in held_back:
        release = replace(release, env=env, edited_by_hand=False)
    if digest(desired.template) not in held_back:
        release = _composed(replace(release, template=desired.template))
    return release


def _composed(release: Release) -> Release:
    return replace(release, compose=compose_file(release.template, release.image))


def _earlier(current: Release, number: int | None) -> Release:
    others = [release for release in releases.list_releases() if release.number != current.number]
    for release in others:
        if number in (None, release.number):
            return release
    if number == current.number:
        raise refusal("", f"release {number} is the current one", "To start it again, run restart.")
    kept = [f"{release.number}: {release.profile} on {release.image}" for release in others]
    cause = f"release {number} is not kept" if number is not None else "there is no earlier release"
    hint = f"The last {releases.MAX_RELEASES} are kept, and the last one of the previous build."
    raise refusal("", cause, hint, kept)
