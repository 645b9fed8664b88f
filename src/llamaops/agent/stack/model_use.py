"""The models that llamaops has downloaded or was sent, and which of them something still uses."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import Failure
from ..models import cache, quants
from ..models.model_files import on_the_node
from ..models.partial import PartialFile, size_of
from ..profile import dotenv, members, reader
from ..profile.types import HUB_MODEL, MODELS_MOUNT
from ..state import owned
from ..state.ownership import mark_of
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system import processes
from ..system.commands import run
from ..system.files import read_text
from ..system.folders import walk
from . import server

MAX_CONFIG_BYTES = 2**20


@dataclass(frozen=True)
class OwnModel:
    file: Path
    links: tuple[Path, ...]  # those that llamaops made

    @property
    def name(self) -> str:
        repository = self.file.parents[1].name.removeprefix("models--")
        return f"{repository}/{(*self.links, self.file)[0].name}"

    @property
    def parts(self) -> tuple[Path, ...]:
        return *self.links, *PartialFile(self.file).files, self.file

    @property
    def size(self) -> int:
        return sum(map(size_of, (self.file, *PartialFile(self.file).files)))

    def remove(self) -> None:
        for path in self.parts:
            path.unlink(missing_ok=True)
        for link in self.links:
            owned.forget("file", link)
        owned.forget("model", self.file)


def own_models() -> list[OwnModel]:
    links = _own_links()
    files = sorted(Path(entry.name) for entry in owned.entries("model"))
    return [
        OwnModel(file, tuple(link for link in links if link.resolve() == file.resolve()))
        for file in files
        if not file.is_symlink() and any(map(Path.is_file, (file, *PartialFile(file).files)))
    ]


class Uses:
    """The uses of a node's models. It starts with the operator's links."""

    def __init__(self, node: NodeSettings) -> None:
        self._node, self._folder = node, Path(node.models_dir).resolve()
        self._paths: set[Path] = set()
        self._texts: list[str] = []
        self._add_paths(self._operators_links())

    def include(self, model: OwnModel) -> bool:
        named = "\n".join(self._texts)
        for file in (it.parent.resolve() / it.name for it in (model.file, *model.links)):
            if not file.is_relative_to(self._folder):  # so nothing can be said of its uses
                return True
            first_shard = quants.shards(str(file.relative_to(self._folder)))[0]
            places = {file, *file.parents, (self._folder / first_shard).resolve()}
            if first_shard in named or places & self._paths:
                return True
        return False

    def add_release(self, release: Release) -> None:
        for model in release.models:
            self._add_paths(self._folder / file for file in model.files)
        self.add_profile(release.env)
        self._add_text(release.compose)

    def add_profile(self, text: str) -> None:
        """A profile that has mistakes still protects the files that it names."""
        try:
            values = reader.read(text, "")
        except Failure:
            values = dotenv.values(text)
        for each in (values, *members.of(values).values()):
            self._add_words(each.values(), {MODELS_MOUNT: str(self._folder)})

    def add_programs(self, but: Iterable[str] = ()) -> None:
        """Add what each container and process names, but for the containers of these IDs."""
        ignored: set[int] = set()
        for container in filter(
            None, map(server.named, run("docker", "ps", "--all", "--quiet").out.split())
        ):
            if container.id.startswith(tuple(but)):
                ignored.update(container.processes().pids)
                continue
            self._add_words([*container.args, *container.env.values()], container.mounts)
            self._add_paths(map(Path, container.mounts.values()))
            for file in map(Path, container.mounts.values()):
                if 0 < size_of(file) <= MAX_CONFIG_BYTES:
                    self._add_text(read_text(file) or "")
        for pid in set(processes.everyone().pids) - ignored:
            self._add_words(processes.argv(pid), {"/": "/"})

    def _add_words(self, words: Iterable[str], mounts: dict[str, str]) -> None:
        for word in words:
            self._add_text(word)
            paths = {word, *re.findall(r"/[^\s,:'\"]+", word)}
            self._add_paths(filter(None, (on_the_node(path, mounts) for path in paths)))

    def _add_text(self, text: str) -> None:
        self._texts.append(text)
        for name in filter(HUB_MODEL.fullmatch, re.findall(r"[\w./:-]+", text)):
            with suppress(OSError):  # any text can look like a name, and be too long for one
                if model := cache.find(self._folder, name):
                    self._add_paths(self._folder / file for file in model.files)

    def _add_paths(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with suppress(OSError, RuntimeError, ValueError):  # it is no path, or a loop of links
                self._paths.update(filter(self._is_inside, [path.resolve()]))

    def _is_inside(self, path: Path) -> bool:
        """A mount of the whole folder, or a link to it, says nothing about any one model."""
        return self._folder in path.parents

    def _operators_links(self) -> Iterator[Path]:
        ours = {link.parent.resolve() / link.name for link in _own_links()}
        for top in {Path(self._node.stack_dir).resolve(), self._folder}:
            for link in set(filter(Path.is_symlink, walk(top, enters=lambda _: True))) - ours:
                # A link may have been made for the server, which has the folder at another path.
                inside = on_the_node(str(link.readlink()), {MODELS_MOUNT: str(self._folder)})
                yield from (link, inside or link)


def _own_links() -> list[Path]:
    marks = {Path(entry.name): entry.mark for entry in owned.entries("file")}
    return [path for path, mark in marks.items() if path.is_symlink() and mark_of(path) == mark]
