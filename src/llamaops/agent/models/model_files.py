"""Getting a profile's model onto the node before anything stops, so that no start needs the network."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from types import MappingProxyType

from .. import gguf
from ..errors import Failure, Unfit
from ..profile.keys import AUTO_PROJECTOR
from ..profile.types import HUB_FILE, MODELS_MOUNT, Kind, is_path
from ..progress import report
from ..state import owned, releases
from ..state.releases import Model, Release
from ..system.files import sync_all
from . import cache, integrity, quants
from .hub import Blob, Hub
from .partial import PartialFile, size_of

Mounts = Mapping[str, str]  # the node's path for each place in the server's container
RANK_POOLING = 4  # the pooling type in a rerank model's header
NO_MOUNTS: Mounts = MappingProxyType({})


@dataclass(frozen=True)
class ModelDownload:
    """A release's model, and what must still be downloaded for it."""

    model: Model
    downloads: dict[Path, Blob]  # the key is the snapshot file that will link to the blob
    repository: str = ""
    commit: str = ""

    def missing_bytes(self, models: Path) -> dict[Path, int]:
        blobs = {
            _blob_file(models, self.repository, blob): blob for blob in self.downloads.values()
        }
        return {
            path: sum(map(len, PartialFile(path).gaps(blob.size))) - size_of(path)
            for path, blob in blobs.items()
        }

    def weight(self, models: Path) -> int:
        sizes = [blob.size for blob in self.downloads.values()]
        return sum(sizes or (size_of(models / file) for file in self.model.files))


def locate(
    models: Path,
    values: Mapping[str, str],
    hub: Hub,
    pinned: Model | None = None,
    mounts: Mounts = NO_MOUNTS,
) -> ModelDownload:
    """Find a profile's model.

    The hub is asked only if it is not here, so a re-upload is not picked up.
    """
    name = values["MODEL"]
    if HUB_FILE.fullmatch(name):
        return hub_file(models, name, hub)
    if is_path(name):
        files = [local_file(models, "MODEL", path, mounts) for path in quants.shards(name)]
        return ModelDownload(Model(name, tuple(files)), {})
    marks = quants.draft_marks(values.get("SPEC_TYPE", ""))
    marks += [quants.PROJECTOR] if values.get("MMPROJ_FLAG") == AUTO_PROJECTOR else []
    draft = values.get("DRAFT_MODEL", "")
    if is_path(draft) or cache.separate_draft(values):  # otherwise the two need one snapshot
        draft = ""
    wanted = partial(on_hub, models, name, hub, marks=marks, draft=draft)
    served = (pinned, *(model for kept in releases.list_releases() for model in kept.models))
    for model in (*served, cache.find(models, name)):
        if model and model.name == name and all((models / file).is_file() for file in model.files):
            if cause := integrity.damage(models, model):
                report("note", f"{cause.text}, so it is fetched again")
                return wanted(model.commit)
            if draft and not quants.choose(model.files, cache.split_name(draft)[1]):
                return wanted(model.commit)
            is_best = model in served or quants.is_exact(model.files[0], cache.split_name(name)[1])
            if not is_best or not all(_has_part(models, model, mark) for mark in marks):
                with suppress(Failure):  # without the hub, the local copy is good enough
                    return wanted(model.commit)
            return ModelDownload(model, {})
    return wanted("")


def hub_file(models: Path, path: str, hub: Hub) -> ModelDownload:
    """Find one file of a repository, which a profile names as `hf:owner/repository/file`."""
    found = HUB_FILE.fullmatch(path)
    assert found, "the caller has matched it"
    repository, names = f"{found[1]}/{found[2]}", quants.shards(found[3])
    links = [cache.repository_folder(models, repository) / "files" / name for name in names]
    model = Model(path, tuple(str(link.relative_to(models)) for link in links))
    if not integrity.damage(models, model):
        return ModelDownload(model, {})
    commit, blobs = hub.listing(repository)
    require_listed(blobs, repository, found[3])
    downloads = {link: blobs[name] for link, name in zip(links, names, strict=True)}
    return ModelDownload(model, downloads, repository, commit)


def require_listed(blobs: dict[str, Blob], repository: str, file: str) -> None:
    if not all(name in blobs for name in quants.shards(file)):
        hint = (
            "Name one of its large files. Download a small one yourself, and name it with local:."
        )
        raise Unfit(repository, f"has no file {file}", hint, sorted(blobs)[:30])


def on_hub(
    models: Path,
    name: str,
    hub: Hub,
    commit: str = "",
    *,
    marks: Iterable[str] = (),
    draft: str = "",
) -> ModelDownload:
    """Find a model on the hub, at this commit or else at the latest."""
    repository = cache.split_name(name)[0]
    commit, blobs = hub.listing(repository, commit)
    chosen = [path for it in filter(None, (name, draft)) for path in files_of(blobs, it)]
    chosen += [path for mark in marks for path in quants.side_file(blobs, chosen[0], mark)]
    snapshot = cache.repository_folder(models, name) / "snapshots" / commit
    downloads = {snapshot / path: blobs[path] for path in chosen}
    model = Model(name, tuple(str(path.relative_to(models)) for path in downloads), commit)
    return ModelDownload(model, downloads, repository, commit)


def files_of(blobs: dict[str, Blob], name: str) -> list[str]:
    """Choose a model's files from its repository's listing."""
    repository, quant = cache.split_name(name)
    chosen = quants.choose(blobs, quant)
    if not chosen or not all(path in blobs for path in chosen):
        if not (offered := sorted(path for path in blobs if path.endswith(".gguf"))):
            hint = "Name a GGUF version of it. Its page at the hub lists them under Quantizations."
            raise Unfit(repository, "has no GGUF file, and llama.cpp reads no other format", hint)
        hint = "Put the quant of one of its files after the colon."
        raise Unfit(repository, f"has no complete {quant or 'GGUF'} model", hint, offered[:30])
    return chosen


def fetch(models: Path, download: ModelDownload, hub: Hub) -> Model:
    for link, blob in download.downloads.items():
        target = _blob_file(models, download.repository, blob)
        if size_of(target) != blob.size or integrity.file_damage(target):
            if not target.exists():
                owned.add("model", target)
            hub.download(download.repository, download.commit, blob, target)
        cache.link(link, target)
    if download.downloads:
        sync_all()
    return download.model


def require_right_kind(models: Path, release: Release) -> None:
    """Refuse a model whose header shows that it is not of the profile's KIND."""
    try:
        keys = gguf.model_keys(models / release.model.files[0]) if release.model else {}
    except (OSError, ValueError):
        return
    if "chat" not in (kinds := kinds_of(keys)) and release.values.get("KIND", "chat") == "chat":
        cause = "is an embedding or rerank model; the old server is untouched"
        lines = " or ".join(f"KIND={kind}" for kind in kinds)
        raise Unfit(release.values["MODEL"], cause, f"Add {lines} to {release.profile}.")


def kinds_of(keys: Mapping[str, object]) -> tuple[Kind, ...]:
    """Return what a model can be, by the keys of its header."""
    architecture = keys.get("general.architecture")
    if pooling := keys.get(f"{architecture}.pooling_type"):
        return ("rerank",) if pooling == RANK_POOLING else ("embedding",)
    is_encoder = keys.get(f"{architecture}.attention.causal") is False
    return ("embedding", "rerank") if is_encoder else ("chat",)


def local_file(models: Path, key: str, path: str, mounts: Mounts = NO_MOUNTS) -> str:
    """Check a file that a profile names by its path in the container.

    Return its path within the models folder, or else its absolute path on the node.
    """
    file = on_the_node(path, {MODELS_MOUNT: str(models), **mounts})
    if not file or not file.is_file():
        hint = f"Put it in the node's {models}, which is {MODELS_MOUNT}, or name it with local: or hf:."
        raise Unfit(f"{key}={path}", "there is no such file", hint)
    if path.lower().endswith(".gguf") and (trouble := integrity.file_damage(file)):
        raise Unfit(f"{key}={path}", f"the file {trouble}", f"Put a complete copy in {models}.")
    return str(file.relative_to(models) if file.is_relative_to(models) else file)


def mount_of(path: str, mounts: Mounts) -> str | None:
    """Return the innermost of a container's mounts that holds a path."""
    holders = (mount for mount in mounts if PurePosixPath(path).is_relative_to(mount))
    return max(holders, key=len, default=None)


def on_the_node(path: str, mounts: Mounts) -> Path | None:
    """Translate a path in a container to the node's path for it, if it is in one of its mounts."""
    mount = mount_of(path, mounts)
    return Path(mounts[mount], PurePosixPath(path).relative_to(mount)) if mount else None


def _has_part(models: Path, model: Model, mark: str) -> bool:
    """Return whether a model's projector or draft head is here. MTP layers can be inside the model."""
    with suppress(OSError, ValueError):
        keys = gguf.model_keys(models / model.files[0]) if mark == quants.MTP else {}
        if keys.get(f"{keys.get('general.architecture')}.nextn_predict_layers"):
            return True
    return any(mark in PurePosixPath(file).name for file in model.files)


def _blob_file(models: Path, repository: str, blob: Blob) -> Path:
    return cache.repository_folder(models, repository) / "blobs" / blob.sha256
