"""The node's side of `sync --pull`: the files that were edited here after llamaops wrote them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import refusal
from ..profile import dotenv
from ..progress import size
from ..stack import edits, served
from ..stack.release_files import MAX_EXTRA_BYTES, is_extra
from ..state import owned, releases, settings, store
from ..state.change import DesiredStack
from ..state.releases import Served
from ..system.files import read_text
from ..system.folders import summary, walk


@dataclass(frozen=True)
class NodeFile:
    path: str  # within the stack's folder
    text: str
    base: str | None  # what llamaops last wrote there
    mode: int = 0o644


@dataclass(frozen=True)
class NodeFiles:
    configs: list[NodeFile]
    extras: list[NodeFile]
    env: NodeFile | None  # the live .env if it was edited, as the profile that it names
    compose: NodeFile | None  # if it was edited; its base is the release's template
    release: releases.Release | None
    served: Served | None
    others: tuple[str, ...]  # files that llamaops did not put there


def node_files(desired: DesiredStack, extras: list[str], included: list[str]) -> NodeFiles:
    """Read what may be pulled. `extras` are the operator's files/, and `included` were asked for."""
    node, release = settings.installed(), releases.current()
    stack = Path(node.stack_dir)
    found = {str(it.relative_to(stack)): it for it in _files(stack, Path(node.models_dir))}
    for name in included:
        if name not in found or not _can_be_copied(found[name]):
            cause = f"is not a file in {stack} that sync copies"
            hint = f"It copies no link, log, model, file in secrets.d, or file over {size(MAX_EXTRA_BYTES)}."
            raise refusal(f"--include {name}", cause, hint)
    # Version 0.1 pulled any file, so one that has left files/ since is not pulled again.
    synced = {
        name
        for name, path in found.items()
        if (_is_profile(name) or name in extras) and store.last_written(path) is not None
    }
    names = sorted(name for name in {*synced, *included} if _can_be_copied(found[name]))
    copies = [_copy(stack, found[name]) for name in names]
    ours = {Path(entry.name) for entry in owned.entries("file")}
    others = [Path(name) for name in found.keys() - {*names, *extras} if found[name] not in ours]
    env = compose = None
    if (
        release
        and (text := read_text(node.env_file))
        and not edits.known_profile(node, desired, release, text)
    ):
        name = Path(dotenv.values(text).get("PROFILE") or release.profile).name
        # It was edited from what last ran, which may be older than what was last synced.
        ran = (
            r.env for r in releases.list_releases() if r.profile == name and not r.edited_by_hand
        )
        path = f"configs/{name}.env"
        env = NodeFile(path, text, next(ran, None) or store.last_written(stack / path))
    if release and (text := edits.edited_compose(node, desired, release)):
        compose = NodeFile(node.compose_file.name, text, release.template)
    return NodeFiles(
        [copy for copy in copies if _is_profile(copy.path)],
        [copy for copy in copies if not _is_profile(copy.path)],
        env,
        compose,
        release,
        served.portable(node),
        summary(sorted(others)),
    )


def acknowledge(copies: list[NodeFile]) -> None:
    """Record that the operator's folder now has these edits, so that they no longer block a deploy."""
    for copy in copies:
        path = Path(settings.installed().stack_dir, copy.path)
        store.remember_written(path, copy.text)
        if owned.has(path):
            owned.add_file(path, copy.text)


def _files(stack: Path, models: Path) -> Iterator[Path]:
    def holds_extras(folder: Path) -> bool:
        return folder != models and is_extra((folder / "x").relative_to(stack))

    yield from stack.glob("configs/[!.]*.env")
    yield from (it for it in walk(stack, enters=holds_extras) if is_extra(it.relative_to(stack)))


def _is_profile(name: str) -> bool:
    return name.startswith("configs/")


def _can_be_copied(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_EXTRA_BYTES


def _copy(stack: Path, path: Path) -> NodeFile:
    name, mode = str(path.relative_to(stack)), path.stat().st_mode & 0o755
    return NodeFile(name, read_text(path) or "", store.last_written(path), mode)
