"""Detecting and backing up hand edits to the node's `.env` and Compose file."""

from dataclasses import replace
from pathlib import Path

from ..profile import dotenv, reader
from ..profile.command import derive
from ..progress import report
from ..resources.files import hand_edit
from ..state import owned, store
from ..state.change import Change, DesiredStack
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system.files import read_text
from .release_files import compose_diff, compose_file
from .safe_text import env_diff


def as_on_disk(node: NodeSettings, change: Change, current: Release) -> Release:
    """Return the current release with the `.env` that is on disk. Refuse if an edit would be lost."""
    request = change.request
    if (compose := edited_compose(node, change.desired, current)) and not request.force:
        raise hand_edit(node.compose_file, compose_diff(current.compose, compose, current))
    env = read_text(node.env_file)
    if env is None:
        return current
    if known := known_profile(node, change.desired, current, env):
        return known
    if request.force:
        return current
    if request.takes_edited_env:
        return _applied(current, env, str(node.env_file))
    if not request.is_deploy and reader.same(env, current.env):
        return current  # an edit that `restart` made part of a release stays on record there
    unedited = (
        change.desired.profiles.get(current.profile, "") if current.edited_by_hand else current.env
    )
    raise hand_edit(node.env_file, env_diff(unedited, env))


def edited_compose(node: NodeSettings, desired: DesiredStack, current: Release) -> str | None:
    on_disk = read_text(node.compose_file)
    expected = (current.compose, compose_file(desired.template or current.template, current.image))
    return None if on_disk in expected else on_disk


def known_profile(
    node: NodeSettings, desired: DesiredStack, current: Release, env: str
) -> Release | None:
    """Recognise a known profile that was copied over `.env`.

    That counts as a switch, not as an edit.
    """
    configs = Path(node.stack_dir).glob("configs/*.env")
    known = [] if current.edited_by_hand else [(current.profile, current.env)]
    known += desired.profiles.items()
    known += [(path.stem, text) for path in configs for text in store.versions(path)]
    claimed = dotenv.values(env).get("PROFILE")
    for name, text in sorted(known, key=lambda profile: profile[0] != claimed):
        if reader.same(text, env):
            return replace(current, profile=name, env=text, edited_by_hand=False)
    return None


def on_disk(node: NodeSettings) -> dict[Path, str]:
    return {path: read_text(path) or "" for path in (node.env_file, node.compose_file)}


def refuse_if_changed(files: dict[Path, str]) -> None:
    for path, before in files.items():
        if (read_text(path) or "") != before:
            raise hand_edit(
                path, env_diff(before, read_text(path) or "") if path.name == ".env" else []
            )


def back_up(node: NodeSettings, current: Release | None) -> None:
    recorded = (
        {node.env_file: current.env_file, node.compose_file: current.compose} if current else {}
    )
    configs = {read_text(path) for path in Path(node.stack_dir).glob("configs/*.env")}
    for path in recorded or filter(owned.has, (node.env_file, node.compose_file)):
        is_known = read_text(path) in {recorded.get(path), *configs}
        is_known |= bool(current) and owned.is_untouched(path)  # or no release can write it again
        if not is_known and (copy := store.back_up(path)):
            report("kept", f"the {'edited' if current else 'earlier'} {path} as {copy}")


def _applied(current: Release, env: str, place: str) -> Release:
    """Make a release of an edited `.env`. It is checked like any profile, and normalised if needed."""
    name = dotenv.values(env).get("PROFILE") or current.profile
    values = reader.read(env, place)
    values |= derive(name, values)
    if dotenv.values(env) != values:
        env = dotenv.dumps(values)
    return replace(current, profile=name, env=env, edited_by_hand=True)
