"""Freeing the models, images and build cache that no kept release needs.

Only what can be had again goes: a model file that the operator put there is never touched.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .. import history, lock, server, settings
from ..errors import refusal
from ..handbuilt import keep
from ..profile import dotenv
from ..progress import report, size
from ..settings import Node
from ..system.commands import ANY_STATUS, assignments, run
from ..system.files import read_text
from . import cache, images, record


@dataclass(frozen=True)
class Spare:
    sort: Literal["model", "image", "build cache"]
    name: str
    size: str
    parts: tuple[str, ...] = ()  # its files, or its tags


def find() -> list[Spare]:
    node = settings.installed()
    if server.is_inherited():
        raise refusal("", "the server is still the hand-built one", "Take it over first.")
    return [*_models(node), *_images(), *_build_cache()]


def remove(agreed: list[Spare], who: str) -> list[Spare]:
    """Remove what the operator agreed to, as far as it is still spare."""
    with lock.hold("change", f"prune by {who}"):
        still = {(spare.sort, spare.name) for spare in find()}
        removed = [spare for spare in agreed if (spare.sort, spare.name) in still]
        for spare in removed:
            if spare.sort == "model":
                for file in spare.parts:
                    Path(file).unlink(missing_ok=True)
            elif spare.sort == "image":
                run("docker", "image", "rm", *spare.parts, timeout=600)
            else:
                run("docker", "builder", "prune", "--all", "--force", timeout=900)
            report("removed", f"{spare.sort} {spare.name} ({spare.size})")
        history.add(history.Entry(who, "prune", "ok", reason=f"{len(removed)} removed"))
        return removed


def _models(node: Node) -> list[Spare]:
    folder, container = Path(node.models_dir), server.inspect()
    models = [release.model for release in record.kept()]
    in_use = [dotenv.values(read_text(node.env_file) or ""), container.env if container else {}]
    in_use += [{"MODEL": hand_built.model}] if (hand_built := keep.saved()) else []
    models += [cache.find(folder, values.get("MODEL", "")) for values in in_use]
    needed = {(folder / file).resolve() for model in models if model for file in model.files}
    # A profile can also name files of the cache by path: a projector, or a draft model.
    named = " ".join([*(release.env for release in record.kept()), str(in_use)])
    spares = []
    for blob in sorted(folder.glob("models--*/blobs/*")):
        links = [
            link
            for link in blob.parents[1].glob("snapshots/**/*")
            if link.resolve() == blob.resolve()
        ]
        names = [str(link.relative_to(folder)) for link in links]
        if blob.resolve() not in needed and not any(name in named for name in names):
            name = f"{blob.parents[1].name.removeprefix('models--')}/{(links or [blob])[0].name}"
            spares.append(
                Spare("model", name, size(blob.stat().st_size), (*map(str, links), str(blob)))
            )
    return spares


def _images() -> list[Spare]:
    needed = {release.image.id for release in record.kept()}
    needed |= {hand_built.stack.image_id} if (hand_built := keep.saved()) else set()
    ours = run("docker", "images", "--quiet", "--no-trunc", record.IMAGE_REPOSITORY).out.split()
    spares = []
    for image in sorted(set(ours) - needed):
        found = images.describe(image)
        if not found or run("docker", "ps", "--all", "--quiet", f"--filter=ancestor={image}").out:
            continue
        pulled = bool(found["RepoDigests"])  # its other tags can be pulled again
        tags = [
            tag
            for tag in found["RepoTags"]
            if pulled or tag.startswith(f"{record.IMAGE_REPOSITORY}:")
        ]
        spares.append(Spare("image", ", ".join(tags), size(found["Size"]), tuple(tags)))
    return spares


def _build_cache() -> list[Spare]:
    usage = run(
        "docker",
        "system",
        "df",
        "--format={{.Type}}={{.Reclaimable}}",
        timeout=300,
        accept=ANY_STATUS,
    )
    spare = assignments(usage.out.splitlines()).get("Build Cache", "0B")
    return [] if spare == "0B" else [Spare("build cache", "of this Docker", spare)]
