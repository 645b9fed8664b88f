"""What a model's name stands for: the quants that there are, and a way to read each header."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..gguf import Header
from ..models import model_files, quants
from ..models.cache import split_name
from ..models.hub import Hub
from ..profile.types import LOCAL, MODEL, ON_THE_HUB
from . import sources

MOST_BITS = 8  # more is no better for answers, and twice as slow
USUAL_BITS = 4  # also assumed of a file whose name does not say
_OLD_QUANT = re.compile(r"Q[45]_[01]\w*")  # a K quant of the same size is better


@dataclass(frozen=True)
class Quant:
    model: str  # as a profile's MODEL
    files: tuple[str, ...]
    size: int

    @property
    def name(self) -> str:
        return quants.name_of(self.files[0])

    @property
    def bits(self) -> int:
        return quants.bits_of(self.files[0]) or USUAL_BITS


@dataclass(frozen=True)
class Offer:
    quants: list[Quant]
    header: Callable[[Quant], Header]
    projector: Quant | None = None


def of_file(path: Path) -> Offer:
    files = quants.shards(str(path))
    quant = Quant(LOCAL + files[0], tuple(files), sum(Path(it).stat().st_size for it in files))
    header = sources.header_on_disk(map(Path, files))
    return Offer([quant], lambda _: header)


def of_hub(model: str, hub: Hub) -> Offer:
    """`model` is a repository, with or without a quant, or one file as `hf:owner/repository/file`."""
    if model.startswith(ON_THE_HUB):
        owner, name, file = model.removeprefix(ON_THE_HUB).split("/", 2)
        repository = f"{owner}/{name}"
        commit, blobs = hub.listing(repository)
        model_files.require_listed(blobs, repository, file)
        choices = {model: quants.shards(file)}
    else:
        repository, quant = split_name(model)
        commit, blobs = hub.listing(repository)
        named = {} if quant else _worthwhile(quants.offered(blobs))
        choices = {f"{repository}:{name}": files for name, files in named.items()}
        choices = choices or {model: model_files.files_of(blobs, model)}

    def sized(value: str, files: list[str]) -> Quant:
        MODEL.normalise(value)  # a name that no profile can hold raises ValueError
        return Quant(value, tuple(files), sum(blobs[it].size for it in files))

    @cache
    def header(quant: Quant) -> Header:
        return sources.header_on_hub(hub, repository, commit, [blobs[it] for it in quant.files])

    every = [sized(*choice) for choice in choices.items()]
    # Not every card computes in BF16.
    plain = [path for path in blobs if quants.name_of(path) != "BF16"]
    files = quants.side_file(plain, every[0].files[0], quants.PROJECTOR)
    files = files or quants.side_file(blobs, every[0].files[0], quants.PROJECTOR)
    projector = sized(f"{ON_THE_HUB}{repository}/{files[0]}", files) if files else None
    return Offer(every, header, projector)


def _worthwhile(offered: dict[str, list[str]]) -> dict[str, list[str]]:
    """Leave out the quants that are larger or older than others, and no better."""
    small = {name: it for name, it in offered.items() if quants.bits_of(it[0]) <= MOST_BITS}
    new = {name: it for name, it in small.items() if not _OLD_QUANT.fullmatch(name)}
    new_bits = {quants.bits_of(files[0]) for files in new.values()}
    kept = {k: it for k, it in small.items() if k in new or quants.bits_of(it[0]) not in new_bits}
    return kept or offered
