"""The models folder, in the layout of Hugging Face's cache, which llama-server's `-hf` reads.

models--OWNER--REPO/ holds blobs/SHA256, snapshots/COMMIT/FILE (links to blobs), and refs/main,
which names the snapshot that an offline llama-server looks in. Another program that shares the folder
may move that ref. So the server gets a cache of its own, with its own refs and links to the snapshots.
"""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from ..profile.types import HUB_MODEL, is_path
from ..state import owned
from ..state.releases import Model
from ..system.files import read_text, sync_all
from . import quants

SERVERS_CACHE = "llamaops-cache"
OWN_SNAPSHOT = ".llamaops"  # marks a snapshot that llamaops made, and that is not on the hub


def split_name(name: str) -> tuple[str, str]:
    """Split a hub model's name into its repository and its quant, which may be empty."""
    repository, _, quant = name.partition(":")
    return repository, quant


def repository_folder(models: Path, name: str) -> Path:
    return models / f"models--{split_name(name)[0].replace('/', '--')}"


def find(models: Path, name: str) -> Model | None:
    """Find a complete copy in the cache, whoever downloaded it.

    The selected snapshot is tried first.
    """
    folder = repository_folder(models, name)
    selected = (
        read_text(servers_ref(models, name)) or read_text(folder / "refs/main") or ""
    ).strip()
    for snapshot in sorted(folder.glob("snapshots/*"), key=lambda path: path.name != selected):
        files = [snapshot / path for path in quants.choose(_files(snapshot), split_name(name)[1])]
        if files and all(map(Path.is_file, files)) and not (snapshot / OWN_SNAPSHOT).exists():
            return Model(
                name, tuple(str(file.relative_to(models)) for file in files), snapshot.name
            )
    return None


def separate_draft(values: Mapping[str, str]) -> str:
    """Return the name of a profile's draft model, if it is in another repository than the model."""
    draft = values.get("DRAFT_MODEL", "")
    is_apart = split_name(draft)[0] != split_name(values.get("MODEL", ""))[0]
    return draft if is_apart and not is_path(draft) else ""


def find_draft(models: Path, values: Mapping[str, str]) -> Model | None:
    return find(models, name) if (name := separate_draft(values)) else None


def select(models: Path, model: Model) -> None:
    """Make `-hf NAME` load exactly this model's files."""
    if not HUB_MODEL.fullmatch(model.name):
        return
    shared, ref = repository_folder(models, model.name), servers_ref(models, model.name)
    snapshot, shared_ref = _snapshot(models, model).name, shared / "refs/main"
    link(ref.parents[1] / "snapshots", shared / "snapshots")
    if read_text(ref) != snapshot:
        owned.write(ref, snapshot)
    if read_text(shared_ref) != snapshot and (
        not shared_ref.exists() or owned.is_untouched(shared_ref)
    ):
        owned.write(shared_ref, snapshot)


def servers_ref(models: Path, name: str) -> Path:
    return repository_folder(models / SERVERS_CACHE, name) / "refs/main"


def link(path: Path, target: Path) -> None:
    owned.link(path, os.path.relpath(target, path.parent))


def _snapshot(models: Path, model: Model) -> Path:
    """Return a snapshot in which only this model matches, since llama-server takes the first match."""
    shared = repository_folder(models, model.name) / "snapshots" / model.commit
    files = [str((models / file).relative_to(shared)) for file in model.files]
    if set(quants.lookalikes(_files(shared), split_name(model.name)[1])) <= set(files):
        return shared
    own = shared.with_name(hashlib.sha256("\n".join(model.files).encode()).hexdigest()[:40])
    if not all((own / file).is_file() for file in files):
        owned.write(own / OWN_SNAPSHOT, f"Only {model.name} of {model.commit}\n")
        for file in files:
            # The models folder may itself be a link, so both ends are resolved.
            target = os.path.relpath((shared / file).resolve(), (own / file).parent.resolve())
            owned.link(own / file, target)
        sync_all()
    return own


def _files(snapshot: Path) -> list[str]:
    return [str(path.relative_to(snapshot)) for path in snapshot.rglob("*.gguf")]
