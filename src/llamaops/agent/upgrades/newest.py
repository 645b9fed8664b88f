"""Finding the newest build of what a node follows."""

import re
from pathlib import Path

from ..errors import refusal
from ..gpu.kind import PUBLISHED_IMAGES
from ..images import build, images
from ..release.preflight import PULL_SPACE
from ..state import disk
from ..state.releases import Image
from ..system.commands import run


def find(running: Image, repository: str) -> tuple[Image, str]:
    """Return the image to ask for, and its commit or its ID. A published one is pulled to learn that."""
    if running.ref:
        ref = _newest_tag(repository) if re.fullmatch(r"b\d+", running.ref) else running.ref
        commit = build.resolve(repository, ref)
        return Image(ref=ref, commit=commit), commit
    image = Image(name=followed_name(running.name))
    if not images.is_local(image):
        docker_root = Path(run("docker", "info", "--format={{.DockerRootDir}}").out.strip())
        if disk.free(docker_root) < PULL_SPACE:
            hint = "Run prune, or grow the disk."
            raise refusal(str(docker_root), "has too little free space for a new image", hint)
        images.pull_server(image.name, newest=True)
    return image, (images.describe(image.name) or {})["Id"]


def followed_name(name: str) -> str:
    """Return the tag that new builds get. For upstream's `server-b9222`, that is `server`."""
    tagged = re.sub(r"(:[\w.-]+)@.*", r"\1", name)
    return re.sub(r"-b\d+$", "", tagged) if tagged.startswith(f"{PUBLISHED_IMAGES}:") else tagged


def _newest_tag(repository: str) -> str:
    tags = (re.fullmatch(r"refs/tags/b(\d+)", name) for name in build.refs(repository))
    return f"b{max((int(tag[1]) for tag in tags if tag), default=0)}"
