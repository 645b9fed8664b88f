"""An entry of the ownership record, and the entries that a node of version 0.1 can prove."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..profile.members import PRESETS
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text
from ..system.folders import walk
from ..system.systemd import UNITS
from . import releases, settings, store
from .settings import NodeSettings

Sort = Literal["file", "model", "image tag", "build cache"]
MAYBE_EDITED = "unknown"  # as a file's mark: it matches no content, so the file is always backed up
_HEADER = "# Written by llamaops"


@dataclass(frozen=True)
class Entry:
    sort: Sort
    name: str  # a path, a tag, or the ID of a record in the build cache
    mark: str | None = ""  # a file's `mark_of`, or a tag's image ID. None: it is no longer ours
    source: str = ""  # the llama.cpp ref that a tag's image was built from


def mark_of(path: Path) -> str | None:
    """Return what tells whether a link or a small file has changed, or None if there is neither."""
    if path.is_symlink():
        return f"-> {path.readlink()}"
    return store.digest(read_text(path) or "") if path.is_file() else None


@dataclass(frozen=True)
class _Downloaded:
    blobs: tuple[str, ...] = ()  # within the models folder


def of_version_0_1() -> Iterator[Entry]:
    """Yield what that version's own state shows it to have made. Where in doubt, it is not ours."""
    for path in (settings.AGENT, *settings.files()):
        if mark := mark_of(path):
            yield Entry("file", str(path), mark)
    for service in UNITS.glob("llama-*.service"):
        if str(settings.AGENT) in (read_text(service) or ""):
            units = filter(Path.exists, (service, service.with_suffix(".timer")))
            yield from (Entry("file", str(unit), MAYBE_EDITED) for unit in units)
    # These copies also cover files that `sync --pull` only took, so a header has to confirm each.
    for copy in walk(store.WRITTEN, enters=lambda _: True):
        if (text := read_text(copy) or "").startswith(_HEADER):
            yield Entry("file", f"/{copy.relative_to(store.WRITTEN)}", store.digest(text))
    node = store.load(settings.SETTINGS, NodeSettings)
    if node and not node.engine:
        yield from _stack_files(node)
        yield from _models(Path(node.models_dir))
        yield from _tags()


def _stack_files(node: NodeSettings) -> Iterator[Entry]:
    for path in node.release_files:
        if releases.current() or (read_text(path) or "").startswith(_HEADER):
            yield Entry("file", str(path), MAYBE_EDITED)
    for path in Path(node.models_dir, PRESETS).glob("*.ini"):
        if re.fullmatch("[0-9a-f]{12}", path.stem):
            yield Entry("file", str(path), mark_of(path))


def _models(folder: Path) -> Iterator[Entry]:
    listed = store.load(store.STATE / "downloaded.json", _Downloaded) or _Downloaded()
    blobs = {folder / blob for blob in listed.blobs}
    kept = (model for release in releases.list_releases() for model in release.models)
    served = {folder / file for model in kept for file in model.files}
    for blob in sorted(blobs):
        yield Entry("model", str(blob))
        repository = blob.parents[1]
        links = [
            it for it in repository.rglob("*") if it != blob and it.resolve() == blob.resolve()
        ]
        # Each download got one link. Of several, only a release can tell which that is.
        files = [link for link in links if len(links) == 1 or link in served]
        if set(blob.parent.glob("*")) <= blobs:
            files += filter(Path.is_file, [repository / "refs/main"])
        yield from (Entry("file", str(file), mark_of(file)) for file in files)


def _tags() -> Iterator[Entry]:
    form = "--format={{.ID}} {{.Repository}}:{{.Tag}}"
    listed = run("docker", "images", "--no-trunc", form, accept=ANY_STATUS).out.splitlines()
    refs = {release.image.id: release.image.ref for release in releases.list_releases()}
    for image, _, tag in (line.partition(" ") for line in listed):
        if tag in (releases.Image(id=image).tag, releases.LAST_BUILT):
            yield Entry("image tag", tag, image, refs.get(image, ""))
