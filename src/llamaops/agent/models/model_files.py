"""Getting a profile's model onto the node before anything stops, so that no start needs the network."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from .. import gguf
from ..errors import Failure, Unfit
from ..profile.types import MODELS_MOUNT, is_path
from ..progress import report
from ..state import releases
from ..state.releases import Model, Release
from ..system.files import sync_all
from . import cache, downloaded, integrity, quants
from .hub import Blob, Hub, partial_file

FILE_FLAGS = (
    "-md", "--model-draft", "--spec-draft-model", "--lora", "--lora-scaled", "--control-vector",
    "--control-vector-scaled", "-mm", "--mmproj", "--chat-template-file", "--grammar-file",
    "-jf", "--json-schema-file",
)  # fmt: skip
FILE_VARIABLES = (
    "LLAMA_ARG_MODEL_DRAFT", "LLAMA_ARG_SPEC_DRAFT_MODEL", "LLAMA_ARG_MMPROJ",
    "LLAMA_ARG_CHAT_TEMPLATE_FILE",
)  # fmt: skip


@dataclass(frozen=True)
class ModelDownload:
    """A release's model, and what must still be downloaded for it."""

    model: Model
    downloads: dict[Path, Blob]  # the key is the snapshot file that will link to the blob

    def missing_bytes(self, models: Path) -> dict[Path, int]:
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
) -> ModelDownload:
    """Find a profile's model.

    The hub is asked only if it is not here, so a re-upload is not picked up.
    """
    name = values["MODEL"]
    extras = [local_file(models, "MMPROJ", values["MMPROJ"])] if values.get("MMPROJ") else []
    if is_path(name):
        files = [local_file(models, "MODEL", path) for path in quants.shards(name)]
        return ModelDownload(Model(name, (*files, *extras)), {})
    drafts = "draft-mtp" in values.get("SPEC_TYPE", "")
    served = (pinned, *(kept.model for kept in releases.list_releases()))
    for model in (*served, cache.find(models, name)):
        if model and model.name == name and all((models / file).is_file() for file in model.files):
            if cause := integrity.damage(models, model):
                report("note", f"{cause.text}, so it is fetched again")
                return on_hub(models, name, hub, model.commit, with_mtp_head=drafts)
            is_best = model in served or quants.is_exact(model.files[0], cache.split_name(name)[1])
            if not is_best or (drafts and not _can_draft(models, model)):
                with suppress(Failure):  # without the hub, the local copy is good enough
                    return on_hub(models, name, hub, model.commit, with_mtp_head=drafts)
            return ModelDownload(model, {})
    return on_hub(models, name, hub, with_mtp_head=drafts)


def on_hub(
    models: Path, name: str, hub: Hub, commit: str = "", *, with_mtp_head: bool = False
) -> ModelDownload:
    """Find a model on the hub, at this commit or else at the latest."""
    repository, quant = cache.split_name(name)
    commit, blobs = hub.listing(repository, commit)
    chosen = quants.choose(blobs, quant)
    if not chosen or not all(path in blobs for path in chosen):
        offered = sorted(path for path in blobs if path.endswith(".gguf"))
        hint = "Put the quant of one of its files after the colon in MODEL."
        raise Unfit(repository, f"has no complete {quant or 'GGUF'} model", hint, offered[:30])
    chosen += quants.mtp_head(blobs, chosen[0]) if with_mtp_head else []
    snapshot = cache.repository_folder(models, name) / "snapshots" / commit
    downloads = {snapshot / path: blobs[path] for path in chosen}
    model = Model(name, tuple(str(path.relative_to(models)) for path in downloads), commit)
    return ModelDownload(model, downloads)


def fetch(models: Path, download: ModelDownload, hub: Hub) -> Model:
    model = download.model
    for link, blob in download.downloads.items():
        target = _blob_file(models, model, blob)
        if _size(target) != blob.size or integrity.file_damage(target):
            if not target.exists():
                downloaded.add(models, target)
            hub.download(cache.split_name(model.name)[0], model.commit, blob, target)
        cache.link(link, target)
    if download.downloads:
        sync_all()
    return model


def require_named_files(models: Path, release: Release) -> None:
    """Check that the files named by other flags exist. The server would open them only as it loads."""
    named = [(flag, value) for flag, value in pairwise(release.args) if flag in FILE_FLAGS]
    named += [(name, value) for name, value in release.values.items() if name in FILE_VARIABLES]
    for flag, value in named:
        for path in re.sub(r":[\d.-]+(?=,|$)", "", value).split(","):  # a list, with scales
            top = "/".join(path.split("/")[:2])
            is_mounted = path.startswith("/") and re.search(rf"{re.escape(top)}\b", release.compose)
            if top == MODELS_MOUNT or (path.lower().endswith(".gguf") and not is_mounted):
                local_file(models, flag, path)


def require_chat_model(models: Path, release: Release) -> None:
    """Refuse an embedding model, which cannot answer the question that the gate and the watchdog ask."""
    try:
        keys = gguf.model_keys(models / release.model.files[0]) if release.model else {}
    except (OSError, ValueError):
        return
    architecture = keys.get("general.architecture")
    if (
        keys.get(f"{architecture}.pooling_type")
        or keys.get(f"{architecture}.attention.causal") is False
    ):
        cause = "is an embedding or reranking model; the old server is untouched"
        raise Unfit(
            release.values["MODEL"], cause, "Choose a chat model: only those are supported."
        )


def local_file(models: Path, key: str, path: str) -> str:
    """Check a file that a profile names by its container path. Return its path in the models folder."""
    inside = path.removeprefix(f"{MODELS_MOUNT}/")
    if inside == path or not (models / inside).is_file():
        hint = f"The server sees the node's {models} as {MODELS_MOUNT}. Put the file there."
        raise Unfit(f"{key}={path}", "there is no such file", hint)
    if path.lower().endswith(".gguf") and (trouble := integrity.file_damage(models / inside)):
        raise Unfit(f"{key}={path}", f"the file {trouble}", f"Put a complete copy in {models}.")
    return inside


def _can_draft(models: Path, model: Model) -> bool:
    """Say whether a model's MTP layers are here, in the model or in a file of their own."""
    with suppress(OSError, ValueError):
        keys = gguf.model_keys(models / model.files[0])
        if keys.get(f"{keys.get('general.architecture')}.nextn_predict_layers"):
            return True
    return any(map(quants.is_mtp_head, model.files))


def _blob_file(models: Path, model: Model, blob: Blob) -> Path:
    return cache.repository_folder(models, model.name) / "blobs" / blob.sha256


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
