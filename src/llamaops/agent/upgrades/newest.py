"""Finding the newest build of what a node follows."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import refusal
from ..images import build, images
from ..progress import report
from ..release.preflight import PULL_SPACE
from ..state import disk, lock, releases, settings
from ..state.releases import NUMBERED_RELEASE, Image
from ..system.commands import run
from . import record

NIGHTLY_BUILD = r"b\d+"


@dataclass(frozen=True)
class Newest:
    image: Image
    is_served: bool


def for_this_node(repository: str) -> Newest:
    """Find the build for an `upgrade` that names none."""
    settings.installed()
    if not (current := releases.current()):
        raise refusal("", "this node has no release yet", "Run deploy.")
    if _is_pinned(current.image):
        cause = f"this node is pinned to {current.image}, so it follows nothing"
        raise refusal("", cause, "Name a build with --ref or --image.")
    if advice := advice_for(current.image):
        report("note", advice[0], advice[1:])
    with lock.hold("change", "a look for the newest build"):
        image, identity = find(current.image, repository)
    is_served = identity in (current.image.id, current.image.commit)
    if not is_served and identity in record.load().tried:
        report("note", f"an unattended upgrade has tried {image} before; see `history`")
    return Newest(current.image if is_served else image, is_served)


def find(running: Image, repository: str) -> tuple[Image, str]:
    """Return the image to ask for, and its commit or its ID. A published one is pulled to learn that."""
    if running.ref:
        forms = (it for it in (NUMBERED_RELEASE, NIGHTLY_BUILD) if re.fullmatch(it, running.ref))
        form = next(forms, None)
        ref = _newest_tag(repository, form, running.ref) if form else running.ref
        commit = build.resolve(repository, ref)
        return Image(ref=ref, commit=commit), commit
    name = followed_name(running.name)
    if _is_upstreams(running) and (number := running.release_number):
        name = name.removesuffix(number) + _newest_tag(repository, NUMBERED_RELEASE, number)
    image = Image(name=name)
    if not images.is_local(image):
        docker_root = Path(run("docker", "info", "--format={{.DockerRootDir}}").out.strip())
        if disk.free(docker_root) < PULL_SPACE:
            hint = "Run prune, or grow the disk."
            raise refusal(str(docker_root), "has too little free space for a new image", hint)
        images.pull_server(image.name, newest=True)
    return image, (images.describe(image.name) or {})["Id"]


def followed_name(name: str) -> str:
    """Return the tag that new builds get. For upstream's `server-b9222`, that is `server`."""
    tagged = _without_digest(name)
    return re.sub(rf"-{NIGHTLY_BUILD}$", "", tagged) if _is_upstreams(Image(name)) else tagged


def advice_for(running: Image) -> tuple[str, str] | None:
    """Advise numbered releases to a node that follows nightly builds, or nothing at all."""
    is_nightly = re.fullmatch(rf"master|{NIGHTLY_BUILD}", running.ref) or _is_upstreams(running)
    if running.release_number or not (is_nightly or _is_pinned(running)):
        return None
    what = "no build, since it is pinned" if _is_pinned(running) else "llama.cpp's nightly builds"
    example = (
        f"--image {followed_name(running.name)}-v1.0.0"
        if _is_upstreams(running)
        else "--ref v1.0.0"
    )
    hint = f"To follow the numbered releases, upgrade to one of them, as in: upgrade {example}"
    return f"this node follows {what}", hint


def _is_pinned(image: Image) -> bool:
    """Return whether it is named by a commit, or by a digest with no tag."""
    return bool(re.fullmatch(r"[0-9a-f]{40}", image.ref)) or "@" in _without_digest(image.name)


def _without_digest(name: str) -> str:
    return re.sub(r"(:[\w.-]+)@.*", r"\1", name)


def _is_upstreams(image: Image) -> bool:
    """Recognise upstream's image, also in a mirror."""
    return bool(re.search(r"/llama\.cpp:server\b", image.name))


def _newest_tag(repository: str, form: str, running: str) -> str:
    """A mirror that lags behind leads to no older build."""
    tags = (re.fullmatch(rf"refs/tags/({form})", name) for name in build.refs(repository))
    names = (running, *(tag[1] for tag in tags if tag))
    return max(names, key=lambda name: [int(it) for it in re.findall(r"\d+", name)])
