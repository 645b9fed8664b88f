"""Getting a release's image onto the node, and pinning it by its ID."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..errors import Unfit, refusal
from ..gpu.kind import Gpu
from ..profile.command import Dialect
from ..progress import report
from ..state import owned
from ..state.change import BuildSpec
from ..state.releases import Image
from ..system.commands import ANY_STATUS, run, run_with_progress
from .build import build


def describe(name: str) -> dict[str, Any] | None:
    found = json.loads(run("docker", "image", "inspect", "--", name, accept=(0, 1)).out or "[]")
    return found[0] if found else None


def is_local(image: Image) -> bool:
    """Return whether an image can be used with no pull and no build."""
    if image.id:
        return bool(describe(image.id))
    local = describe(image.name) if image.name else None
    # With no digest it was built or tagged here, so no registry has a newer one.
    return bool(local and not _digest_in(local, image.name))


def digest_of(image: Image) -> str:
    """Return the digest by which an image can be pulled again, or an empty string."""
    return image.name.partition("@")[2] or _digest_in(describe(image.id) or {}, image.name)


def _digest_in(described: dict[str, Any], name: str) -> str:
    repository = re.sub(r"(:[\w.-]+)?(@.*)?$", "", name, count=1).rpartition("/")[2]
    digests = (it for it in described.get("RepoDigests") or () if f"{repository}@" in it)
    return str(next(digests, "").partition("@")[2])


def obtain(image: Image, build_spec: BuildSpec, gpu: Gpu, *, no_cache: bool = False) -> Image:
    if image.id and not is_local(image):
        hint = "Run rebuild to get it again, or choose another with upgrade."
        raise refusal(str(image), f"its image {image.tag} has been removed from the node", hint)
    pinned = image
    if not image.id:
        pinned = _pull(image) if image.name else build(image, build_spec, gpu, no_cache=no_cache)
    owned.add("image tag", pinned.tag, pinned.id, pinned.ref)
    run("docker", "tag", pinned.id, pinned.tag)
    return pinned if image.id else replace(pinned, dialect=_dialect(pinned, gpu))


def pull(name: str, *, newest: bool = False) -> None:
    """Pull an image. If that fails, a copy that the node has will do, unless `newest` is set."""
    report("pulling", name)
    ran = run_with_progress("pulling", "docker", "pull", "--", name, fraction_of=_layer_counter())
    if ran.status and (newest or not describe(name)):
        raise refusal(
            name,
            "cannot be pulled",
            "Check its name, and the node's network.",
            ran.tail(),
        )
    if ran.status:
        report("note", f"{name} cannot be pulled, so the node's copy is used", ran.tail(1))


def pull_server(name: str, *, newest: bool = False) -> None:
    """Pull a server's image. The tag and digest that the node did not have, or had from us, are ours."""
    form = "--format={{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}"
    theirs = set(run("docker", "images", "--digests", form).out.split())
    theirs -= {
        it.name
        for it in owned.entries("image tag")
        if (describe(it.name) or {}).get("Id") == it.mark
    }
    pull(name, newest=newest)
    pulled = describe(name) or {}
    for tag in {*pulled["RepoTags"], *pulled["RepoDigests"]} - theirs:
        owned.add("image tag", tag, pulled["Id"])


def _pull(image: Image) -> Image:
    if not is_local(image):
        pull_server(image.name)
    return replace(image, id=(describe(image.name) or {})["Id"])


def _layer_counter() -> Callable[[str], float | None]:
    """Without a terminal, `docker pull` reports no bytes, only each layer's state."""
    layers: dict[str, bool] = {}

    def count(line: str) -> float | None:
        if layer := re.fullmatch(r"([0-9a-f]{12}): (.*)", line):
            layers[layer[1]] = layer[2] in ("Download complete", "Pull complete", "Already exists")
        return sum(layers.values()) / len(layers) if layers else None

    return count


def _dialect(image: Image, gpu: Gpu) -> Dialect:
    """Ask the binary how it spells its flags. It is given the card, whose libraries it may need."""
    throwaway = ("docker", "run", "--rm", "--network=none", *gpu.docker_options(), image.tag)
    ran = run(*throwaway, "--help", timeout=120, accept=ANY_STATUS)
    if "--ctx-size" not in ran.out:
        hint = "Its entry point must be llama-server, and Docker must be able to start it."
        raise Unfit(str(image), "does not run llama-server here", hint, ran.tail())
    return Dialect.from_help(ran.out)
