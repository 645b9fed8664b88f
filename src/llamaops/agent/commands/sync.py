"""The node's side of `sync --pull`: the files that were edited here after llamaops wrote them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..profile import dotenv
from ..stack import edits, served
from ..stack.release_files import MAX_EXTRA_BYTES, is_extra
from ..stack.served import Served
from ..state import releases, settings, store
from ..state.change import DesiredStack
from ..system.files import read_text
from ..system.folders import walk

MAX_EXTRAS = 500


@dataclass(frozen=True)
class NodeFile:
    path: str  # within the stack's folder
    text: str
    base: str | None  # what llamaops last wrote there
    executable: bool = False


@dataclass(frozen=True)
class NodeFiles:
    configs: list[NodeFile]
    extras: list[NodeFile]
    env: NodeFile | None  # the live .env if it was edited, as the profile that it names
    compose: NodeFile | None  # if it was edited; its base is the release's template
    release: releases.Release | None
    served: Served | None = None


def node_files(offer: DesiredStack) -> NodeFiles:
    node, release = settings.installed(), releases.current()
    stack = Path(node.stack_dir)
    configs = [_copy(stack, path) for path in sorted(stack.glob("configs/[!.]*.env"))]
    extras = [
        _copy(stack, path)
        for _, path in zip(range(MAX_EXTRAS), _extras(stack, Path(node.models_dir)), strict=False)
    ]
    env = compose = None
    if (
        release
        and (text := read_text(node.env_file))
        and not edits.known_profile(node, offer, release, text)
    ):
        name = Path(dotenv.values(text).get("PROFILE") or release.profile).name
        # It was edited from what last ran, which may be older than what was last synced.
        ran = (
            r.env for r in releases.list_releases() if r.profile == name and not r.edited_by_hand
        )
        path = f"configs/{name}.env"
        env = NodeFile(path, text, next(ran, None) or store.last_written(stack / path))
    if release and (text := edits.edited_compose(node, offer, release)):
        compose = NodeFile(node.compose_file.name, text, release.template)
    return NodeFiles(
        configs, extras, env, compose, release, served.of(release) if release else None
    )


def acknowledge(copies: list[NodeFile]) -> None:
    """Record that the operator's folder now has these edits, so that they no longer block a deploy."""
    for copy in copies:
        store.remember_written(Path(settings.installed().stack_dir, copy.path), copy.text)


def _extras(stack: Path, models: Path) -> Iterator[Path]:
    def holds_extras(folder: Path) -> bool:
        return folder != models and is_extra((folder / "x").relative_to(stack))

    for path in walk(stack, enters=holds_extras):
        # A file that only its owner can read may hold a secret.
        plain = path.is_file() and not path.is_symlink() and path.stat().st_mode & 0o004
        if plain and is_extra(path.relative_to(stack)) and path.stat().st_size <= MAX_EXTRA_BYTES:
            yield path


def _copy(stack: Path, path: Path) -> NodeFile:
    executable = bool(path.stat().st_mode & 0o100)
    return NodeFile(
        str(path.relative_to(stack)), read_text(path) or "", store.last_written(path), executable
    )
