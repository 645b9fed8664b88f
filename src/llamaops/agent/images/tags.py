"""The image tags that llamaops has made. It removes no other, so an image that has one stays."""

from collections.abc import Container
from dataclasses import dataclass

from ..state import owned
from ..system.commands import run
from .images import describe


@dataclass(frozen=True)
class OwnImage:
    id: str
    tags: tuple[str, ...]  # only ours
    size: int

    @property
    def containers(self) -> list[str]:
        return run("docker", "ps", "--all", "--quiet", f"--filter=ancestor={self.id}").out.split()

    def remove(self) -> None:
        for tag in self.tags:
            if describe(tag):  # a digest goes with the last tag of its repository
                run("docker", "image", "rm", "--", tag, timeout=600)
            owned.forget("image tag", tag)


def own_images() -> list[OwnImage]:
    """List the images that have a tag of ours. One that was moved to another image is not ours."""
    recorded, found = {(it.name, it.mark) for it in owned.entries("image tag")}, []
    for image in filter(None, map(describe, sorted({str(id) for _, id in recorded}))):
        names = (*image["RepoTags"], *image["RepoDigests"])
        if tags := tuple(name for name in names if (name, image["Id"]) in recorded):
            found.append(OwnImage(image["Id"], tags, image["Size"]))
    return found


def unused(needed: Container[str]) -> list[OwnImage]:
    return [image for image in own_images() if image.id not in needed and not image.containers]


def last_built_from(ref: str) -> str:
    """Return the ID of the latest image that was built from a ref, or an empty string."""
    built = [it.mark or "" for it in owned.entries("image tag") if ref and it.source == ref]
    return built[-1] if built else ""
