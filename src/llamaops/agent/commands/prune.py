"""Deleting the models, images and build cache that llamaops put here, and that nothing needs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..adopt import backup
from ..errors import refusal
from ..images import build_cache, images, tags
from ..progress import report, size
from ..stack import model_use, server
from ..state import history, lock, releases, settings
from ..state.releases import Image
from ..state.settings import NodeSettings
from ..system.files import read_text
from ..upgrades import record


@dataclass(frozen=True)
class Wanted:
    """What the operator's folder names, and the node may not know of."""

    profiles: tuple[str, ...]
    images: tuple[Image, ...]


@dataclass(frozen=True)
class Prunable:
    sort: Literal["model", "image", "build cache"]
    name: str
    size: str
    parts: tuple[str, ...] = ()  # its files, or its tags


Removers = dict[Prunable, Callable[[], None]]


def find(wanted: Wanted) -> list[Prunable]:
    return list(_unused(wanted))


def remove(agreed: list[Prunable], wanted: Wanted, who: str) -> list[Prunable]:
    """Delete the items that the operator agreed to, if they are still unused."""
    with lock.hold("change", f"prune by {who}"):
        still = {(it.sort, it.parts): remover for it, remover in _unused(wanted).items()}
        removed = [item for item in agreed if (item.sort, item.parts) in still]
        for item in removed:
            still[item.sort, item.parts]()
            report("removed", f"{item.sort} {item.name} ({item.size})")
        history.add(history.Entry(who, "prune", "ok", reason=f"{len(removed)} removed"))
        return removed


def _unused(wanted: Wanted) -> Removers:
    node = settings.installed()
    if server.is_hand_built():
        hint = "Run deploy to take it over first."
        raise refusal("", "the server is still the hand-built one", hint)
    return _models(node, wanted.profiles) | _images(wanted.images) | _build_cache()


def _models(node: NodeSettings, profiles: tuple[str, ...]) -> Removers:
    uses = model_use.Uses(node)
    on_disk = (node.env_file, *Path(node.stack_dir).glob("configs/*.env"))
    hand_built = [f"MODEL={saved.model}"] if (saved := backup.load()) else []
    for text in (*profiles, *(read_text(path) or "" for path in on_disk), *hand_built):
        uses.add_profile(text)
    for release in releases.list_releases():
        uses.add_release(release)
    uses.add_programs()
    return {
        Prunable("model", it.name, size(it.size), tuple(map(str, it.parts))): it.remove
        for it in model_use.own_models()
        if not uses.include(it)
    }


def _images(named: tuple[Image, ...]) -> Removers:
    needed = {release.image.id for release in releases.list_releases()}
    needed |= {tags.last_built_from(image.ref) for image in named}
    needed |= {found["Id"] for it in named if it.name and (found := images.describe(it.name))}
    needed |= {hand_built.stack.image_id} if (hand_built := backup.load()) else set()
    needed |= set(upgrade.images) if (upgrade := record.load()).waiting else set()
    return {
        Prunable("image", ", ".join(it.tags), size(it.size), it.tags): it.remove
        for it in tags.unused(needed)
    }


def _build_cache() -> Removers:
    if not (sizes := build_cache.unused()):
        return {}
    return {Prunable("build cache", "of llama.cpp", size(sum(sizes.values()))): build_cache.prune}
