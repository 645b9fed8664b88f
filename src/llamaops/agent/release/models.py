"""Having a profile's model on the node before anything stops, so that no start needs the network."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..errors import Unfit
from ..profile.types import MODELS_MOUNT, is_path
from ..system.files import sync_all
from . import cache, record
from .hub import Blob, Hub, partial_file
from .record import Model


@dataclass(frozen=True)
class Wanted:
    """A release's model, and what must still be downloaded for it."""

    model: Model
    downloads: dict[Path, Blob]  # by the snapshot file that will link to it

    def bytes_lacking(self, models: Path) -> dict[Path, int]:
        blobs = {_blob_file(models, self.model, blob): blob for blob in self.downloads.values()}
        return {
            path: blob.size - _size(path) - _size(partial_file(path))
            for path, blob in blobs.items()
        }

    def weight(self, models: Path) -> int:
        sizes = [blob.size for blob in self.downloads.values()]
        return sum(sizes or (_size(models / file) for file in self.model.files))


def locate(
    models: Path, values: Mapping[str, str], hub: Hub, pinned: Model | None = None
) -> Wanted:
    """The hub is asked only for a model that is not here, so a re-upload is never picked up."""
    name = values["MODEL"]
    extras = [local_file(models, "MMPROJ", values["MMPROJ"])] if values.get("MMPROJ") else []
    if is_path(name):
        files = [local_file(models, "MODEL", path) for path in cache.shards(name)]
        return Wanted(Model(name, (*files, *extras)), {})
    for model in (pinned, *(kept.model for kept in record.kept()), cache.find(models, name)):
        if model and model.name == name and all((models / file).is_file() for file in model.files):
            return Wanted(model, {})
    return on_hub(models, name, hub)


def on_hub(models: Path, name: str, hub: Hub) -> Wanted:

    repository, quant = cache.split_name(name)
    commit, blobs = hub.listing(repository)
    chosen = cache.choose(blobs, quant)
    if not chosen or not all(path in blobs for path in chosen):
        offered = sorted(path for path in blobs if path.endswith(".gguf"))
        hint = "Put the quant of one of its files after the colon in MODEL."
        raise Unfit(repository, f"has no whole {quant} model", hint, offered[:30])
    snapshot = cache.repository_folder(models, name) / "snapshots" / commit
    downloads = {snapshot / path: blobs[path] for path in chosen}
    model = Model(name, tuple(str(path.relative_to(models)) for path in downloads), commit)
    return Wanted(model, downloads)


def fetch(models: Path, wanted: Wanted, hub: Hub) -> Model:
    model = wanted.model
    for link, blob in wanted.downloads.items():
        target = _blob_file(models, model, blob)
        if _size(target) != blob.size:
            hub.download(cache.split_name(model.name)[0], model.commit, blob, target)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(target, link.parent))
    if wanted.downloads:
        sync_all()
    return model


def local_file(models: Path, key: str, path: str) -> str:
    """A file that a profile names by its path in the container, within the models folder."""
    inside = path.removeprefix(f"{MODELS_MOUNT}/")
    if inside == path or not (models / inside).is_file():
        hint = f"The server sees the node's {models} as {MODELS_MOUNT}. Put the file there."
        raise Unfit(f"{key}={path}", "there is no such file", hint)
    return inside


def _blob_file(models: Path, model: Model, blob: Blob) -> Path:
    return cache.repository_folder(models, model.name) / "blobs" / blob.sha256


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
