"""Having a release's image on the node, pinned by its ID."""

import re
from dataclasses import replace

from ..errors import refusal
from ..profile.command import Dialect
from ..progress import report
from ..system import ANY_STATUS, run
from .record import Image


def image_id(name: str) -> str | None:
    return (
        run("docker", "image", "inspect", "--format={{.Id}}", "--", name, accept=(0, 1)).out.strip()
        or None
    )


def obtain(image: Image) -> Image:
    if image.id and image_id(image.id):
        run("docker", "tag", image.id, image.tag)
        return image
    if not image_id(image.name):
        report("pulling", image.name)
        pull = run("docker", "pull", "--quiet", "--", image.name, timeout=3600, accept=ANY_STATUS)
        if pull.status:
            raise refusal(
                image.name,
                "cannot be pulled",
                "Check its name, and the node's network.",
                pull.tail(),
            )
    return _identify(replace(image, id=image_id(image.name) or ""))


def _identify(image: Image) -> Image:
    """Ask the binary how it spells its flags. It gets the GPU, since it may link to libcuda."""
    run("docker", "tag", image.id, image.tag)
    ran = run(
        "docker",
        "run",
        "--rm",
        "--network=none",
        "--gpus=all",
        image.tag,
        "--help",
        timeout=120,
        accept=ANY_STATUS,
    )
    if "--ctx-size" not in ran.out:
        hint = "Its entry point must be llama-server, and the node must be able to start a GPU container."
        raise refusal(str(image), "does not run llama-server here", hint, ran.tail())
    version = re.search(r"b\d{4,}", str(image))
    return replace(image, dialect=Dialect.from_help(ran.out), version=version[0] if version else "")
