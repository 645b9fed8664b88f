"""Working out which release a change asks for. Writes nothing."""

from dataclasses import replace

from ..errors import did_you_mean, refusal
from ..stack import edits
from ..stack.release_files import compose_file
from ..state import checks, own_checks, releases, settings, store
from ..state.change import Change, DesiredStack
from ..state.releases import Image, Release
from ..state.settings import GateSettings, NodeSettings
from ..state.store import digest


def candidate_for(node: NodeSettings, change: Change) -> Release:
    """Return the release that a change asks for."""
    release = _with_own_checks(_asked_for(node, change), change)
    own = change.desired.own_checks
    if own.digest != release.own_checks and change.request.accept_loss:
        own = own_checks.load(release.own_checks)
    known = (*checks.BUILT_IN, *own.names)
    for name in change.request.accept_loss or ():
        if name not in known:
            hint = f"{did_you_mean(name, known)}The checks are: {', '.join(known)}."
            raise refusal("--accept-loss", f"there is no check {name or 'with no name'}", hint)
    return release


def _with_own_checks(release: Release, change: Change) -> Release:
    """Take the folder's own checks for a new release. Only a deploy takes the last one away."""
    request, own = change.request, change.desired.own_checks
    is_held_back = digest(_checks_text(own.digest)) in release.passed_over and not request.force
    if request.is_repair or is_held_back or not (own.names or request.is_deploy):
        return release
    return replace(release, own_checks=own.digest)


def _asked_for(node: NodeSettings, change: Change) -> Release:
    """The inventory's profile and image are used by the first deploy only.

    Later deploys keep those that the node is running.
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
        case "rollback" if request.previous_build:
            return _composed(replace(release, image=_previous_image(current)))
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
    digests = set(map(digest, unapplied(release, desired)))
    return tuple(text for text in release.passed_over if text in digests)


def unapplied(release: Release, desired: DesiredStack) -> set[str]:
    """Return the folder's texts that this release does not have."""
    return set(_texts(desired, release.profile)) - set(_own_texts(release))


def _texts(desired: DesiredStack, profile: str) -> list[str]:
    """List what a deploy would give the release of a profile. A rollback holds these back."""
    env = [desired.profiles[profile]] if profile in desired.profiles else []
    return [
        desired.template,
        *env,
        _as_text(desired.settings),
        _checks_text(desired.own_checks.digest),
    ]


def _own_texts(release: Release) -> list[str]:
    return [
        release.template,
        release.env,
        _as_text(release.settings),
        _checks_text(release.own_checks),
    ]


def _checks_text(own_digest: str) -> str:
    return f"checks {own_digest}"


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


def _previous_image(current: Release) -> Image:
    previous = releases.previous_build()
    if not previous:
        cause = f"every kept release runs {current.image}"
        raise refusal("--build", cause, "To get another build, run upgrade --ref or --image.")
    if previous.gpu != current.gpu:
        cause = f"{previous.image} is for another kind of card"
        raise refusal("--build", cause, f"Run rollback --to {previous.number} to go back to both.")
    return previous.image
