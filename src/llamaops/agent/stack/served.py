"""What a node serves. Every command that needs to know asks here."""

from dataclasses import replace
from pathlib import Path

from ..images import images
from ..profile import dotenv
from ..state import releases
from ..state.checks import CheckResult
from ..state.releases import Image, Release, Served
from ..state.settings import NodeSettings
from ..system.files import read_text
from . import server


def release(node: NodeSettings) -> Release | None:
    """Return the current release, with the profile that its server was really started from.

    That is another one after a switch by hand. A server that is not running serves the release.
    """
    current = releases.current()
    if not current or server.is_hand_built():
        return None
    container = server.inspect()
    if not container or not container.running:
        return current
    config = Path(node.stack_dir, "configs", f"{Path(container.profile).name}.env")
    texts = (current.env_file, *(read_text(path) or "" for path in (config, node.env_file)))
    own = {key: value for key, value in container.env.items() if key != "LLAMA_API_KEY"}
    # A text that lacks a line which was added by hand matches too, so the fullest one is taken.
    matching = (it for it in texts if _was_started_from(container, it))
    env = max(matching, key=_count_values, default=dotenv.dumps(own))
    if env == current.env_file:
        return current
    profile = container.profile or current.profile
    unverified = replace(current, baseline=0, checks=(), proven={})
    return replace(unverified, profile=profile, env=env, model=None, other_models=(), cache_ram="")


def checks(node: NodeSettings) -> tuple[CheckResult, ...]:
    """Return the results that are on record for what is served. A switch by hand has none."""
    serving = release(node)
    return serving.checks if serving else ()


def _was_started_from(container: server.Container, env: str) -> bool:
    values = dotenv.values(env)
    return bool(values) and all(container.env.get(key, "") == it for key, it in values.items())


def _count_values(env: str) -> int:
    return sum(map(bool, dotenv.values(env).values()))


def portable(node: NodeSettings) -> Served | None:
    served = release(node)
    return _portable(served) if served else None


def _portable(release: Release) -> Served:
    image = release.image
    if image.ref:
        return Served(release.profile, Image(ref=image.ref, commit=image.commit), is_portable=True)
    digest = images.digest_of(image)
    name = f"{image.name.partition('@')[0]}@{digest}" if digest else image.name
    return Served(release.profile, Image(name=name), is_portable=bool(digest))
