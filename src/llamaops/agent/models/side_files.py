"""The files that a release needs beside its model: a draft model, a projector, adapters and templates."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from ..profile.keys import FILE_KEYS
from ..profile.types import HUB_FILE, MODELS_MOUNT
from ..state.releases import Release
from . import cache, model_files
from .hub import Hub
from .model_files import ModelDownload, Mounts

FILE_FLAGS = (
    "-md", "--model-draft", "--spec-draft-model", "--lora", "--lora-scaled", "--control-vector",
    "--control-vector-scaled", "-mm", "--mmproj", "--chat-template-file", "--grammar-file",
    "-jf", "--json-schema-file",
)  # fmt: skip


def locate(models: Path, values: Mapping[str, str], hub: Hub) -> list[ModelDownload]:
    """Find the side files that come from the hub."""
    paths = (values.get(key, "") for key in FILE_KEYS if key != "MODEL")
    found = [model_files.hub_file(models, path, hub) for path in paths if HUB_FILE.fullmatch(path)]
    if name := cache.separate_draft(values):
        found.append(model_files.locate(models, {"MODEL": name}, hub))
    return found


def require_present(models: Path, release: Release, mounts: Mounts) -> None:
    """Check the side files that are not downloaded. The server would open them only as it loads."""
    for flag, path in _named(release):
        is_mounted = model_files.on_the_node(path, {MODELS_MOUNT: str(models), **mounts})
        if not HUB_FILE.fullmatch(path) and (is_mounted or path.lower().endswith(".gguf")):
            model_files.local_file(models, flag, path, mounts)


def _named(release: Release) -> Iterator[tuple[str, str]]:
    keys = {release.values.get(key): key for key in FILE_KEYS}
    for flag, value in pairwise(release.args):
        if flag in FILE_FLAGS:
            for path in re.sub(r":[\d.-]+(?=,|$)", "", value).split(","):  # a list, with scales
                yield keys.get(value, flag), path
