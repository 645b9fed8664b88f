"""Writing the router's preset files. Only the node knows a model's path and how a build spells flags."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ..models import cache, quants
from ..profile import dotenv, members, preset
from ..profile.keys import AUTO_PROJECTOR
from ..profile.types import MODELS_MOUNT, is_path
from ..state import owned
from ..state.releases import Model, Release
from ..state.settings import NodeSettings
from ..system.files import read_text


def path_of(node: NodeSettings, values: Mapping[str, str]) -> Path:
    return Path(node.models_dir, members.PRESETS, PurePosixPath(members.preset_path(values)).name)


def text_of(node: NodeSettings, release: Release) -> str | None:
    """Return a release's preset file, or None if one of its models has not been downloaded."""
    folder, sections = Path(node.models_dir), {}
    for member in release.members:
        values = member.values
        if not is_path(values["MODEL"]):
            if not (model := member.model or cache.find(folder, values["MODEL"])):
                return None
            values |= _paths(values, model)
        if draft := cache.find_draft(folder, values):
            values["DRAFT_MODEL"] = f"{MODELS_MOUNT}/{draft.files[0]}"
        sections[member.profile] = values
    return preset.text(release.values, sections, release.image.dialect)


def write(node: NodeSettings, release: Release) -> None:
    """Write a release's preset file, if it has several models and they are all here."""
    if _is_whole(release.env) and (text := text_of(node, release)):
        path = path_of(node, release.values)
        if read_text(path) != text:
            owned.write(path, text)


def _is_whole(env: str) -> bool:
    """Return whether a file is a profile of several models, and no hand edit has broken it."""
    values = dotenv.values(env)
    return bool(members.names(values)) and values.get("MODEL") == members.preset_path(values)


def _paths(values: Mapping[str, str], model: Model) -> dict[str, str]:
    """Name a hub model's files by path. By name, two quants of one repository would collide."""
    files = [f"{MODELS_MOUNT}/{file}" for file in model.files]
    draft, projectors, drafts = values.get("DRAFT_MODEL", ""), list[str](), list[str]()
    if values.get("MMPROJ_FLAG") == AUTO_PROJECTOR:
        projectors = [file for file in files if quants.PROJECTOR in PurePosixPath(file).name]
    if not draft:
        marks = quants.draft_marks(values.get("SPEC_TYPE", ""))
        drafts = [file for mark in marks for file in files if mark in PurePosixPath(file).name]
    elif not is_path(draft) and not cache.separate_draft(values):
        drafts = list(quants.choose(files, cache.split_name(draft)[1]))
    found = {"MODEL": files, "MMPROJ": projectors, "DRAFT_MODEL": drafts}
    return {key: paths[0] for key, paths in found.items() if paths}
