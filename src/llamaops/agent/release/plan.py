"""Working out what a change would do to the server. Writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

from .. import wire
from ..errors import Failure
from ..profile import dotenv, exposure, ids
from ..resources.base import Outcome
from ..stack import release_files, server
from ..state import access, last_verdict, lock, own_checks, releases, settings, store
from ..state.change import Change
from ..state.releases import Image, Release
from ..state.settings import GateSettings, NodeSettings
from ..system.files import read_text
from ..verdict import Verdict
from .candidate import candidate_for, unapplied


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
    outcomes += changed_checks(current, release)
    verified = current and current.is_same_as(release) and not releases.PENDING.exists()
    if not verified and not any(outcome.differences for outcome in outcomes):
        outcomes.append(
            Outcome("release", (f"{release.profile} is running, but has not been verified",))
        )
    is_new_key = change.secrets_env not in (None, access.deployed(node))
    if is_new_key and not any(outcome.differences for outcome in outcomes):
        outcomes.append(Outcome("release", ("its secrets differ from those that were deployed",)))
    notes = []
    if unapplied(release, change.desired):
        notes.append(
            "your profile, template, checks or a setting was rolled back here, "
            "so it is not applied unless you --force"
        )
    steps = describe_start(release) if any(it.differences for it in outcomes) else ()
    if current and is_new_key and change.secrets_env is not None:
        steps += tuple(filter(None, [access.key_change(access.deployed(node), change.secrets_env)]))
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


def changed_checks(before: Release | None, after: Release) -> list[Outcome]:
    is_same = (before.own_checks if before else "") == after.own_checks
    if is_same and own_checks.is_stored(after.own_checks):
        return []
    return [Outcome("your own checks", ("checks/ differs from that of the release",))]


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


def describe_start(release: Release) -> tuple[str, ...]:
    """Say what will be started, and then what clients lose by it."""
    current = releases.current()
    fallback = f"; if it fails, go back to release {current.number}" if current else ""
    has_tunnel = exposure.TUNNEL in dict(release.flags())
    tunnel = f". Its {exposure.TUNNEL} opens a tunnel from outside to the server" * has_tunnel
    losses = ids.losses(current.values, release.values) if current else []
    return (f"start {release.profile} on {release.image} and verify it{fallback}{tunnel}", *losses)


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
