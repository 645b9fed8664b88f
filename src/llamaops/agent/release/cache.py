"""The models folder, in the layout of Hugging Face's cache, which llama-server's `-hf` reads.

models--OWNER--REPO/ holds blobs/SHA256, snapshots/COMMIT/FILE (links to blobs), and refs/main,
which names the snapshot that an offline llama-server looks in.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from ..profile.types import HUB_MODEL
from ..system.files import read_text, write_text
from .record import Model

_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")


def split_name(name: str) -> tuple[str, str]:
    """A hub model's repository and quant."""
    repository, _, quant = name.partition(":")
    return repository, quant or "Q4_K_M"


def repository_folder(models: Path, name: str) -> Path:
    return models / f"models--{split_name(name)[0].replace('/', '--')}"


def choose(paths: Iterable[str], quant: str) -> list[str]:
    """The file of a quant, or all its shards. As in llama-server, Q4_K_M matches UD-Q4_K_M too."""
    tag = re.compile(rf"{re.escape(quant)}[.-]", re.IGNORECASE)
    weights = (
        path for path in paths if path.endswith(".gguf") and not re.search("mmproj|imatrix", path)
    )
    matches = sorted(filter(tag.search, weights))
    return shards(matches[0]) if matches else []


def shards(path: str) -> list[str]:
    if not (shard := _SHARD.fullmatch(path)):
        return [path]
    return [f"{shard[1]}-{part:05}-of-{shard[3]}.gguf" for part in range(1, int(shard[3]) + 1)]


def find(models: Path, name: str) -> Model | None:
    """A whole copy that is already here, whoever downloaded it. The selected snapshot first."""
    folder = repository_folder(models, name)
    selected = (read_text(folder / "refs/main") or "").strip()
    for snapshot in sorted(folder.glob("snapshots/*"), key=lambda path: path.name != selected):
        present = (str(path.relative_to(snapshot)) for path in snapshot.rglob("*.gguf"))
        files = [snapshot / path for path in choose(present, split_name(name)[1])]
        if files and all(file.is_file() for file in files):
            return Model(
                name, tuple(str(file.relative_to(models)) for file in files), snapshot.name
            )
    return None


def select(models: Path, model: Model) -> None:
    if HUB_MODEL.fullmatch(model.name):
        ref = repository_folder(models, model.name) / "refs/main"
        if (read_text(ref) or "").strip() != model.commit:
            write_text(ref, model.commit)
