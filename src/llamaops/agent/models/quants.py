"""Choosing the files of a repository for a model's name, by llama.cpp's rules. Pure."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

DEFAULT_QUANTS = ("Q4_K_M", "Q8_0")  # for a name with no quant; after these, any model will do
MTP, PROJECTOR = "mtp-", "mmproj"  # in the names of a model's side files
# The side file that each kind of drafting loads from the model's repository.
DRAFT_HEADS = {
    "draft-mtp": MTP,
    "draft-eagle3": "eagle3-",
    "draft-dspark": "dspark-",
    **dict.fromkeys(("draft-dflash", "draft-dflash2", "draft-lilicorr"), "dflash-"),
}
_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")
_QUANT = re.compile(
    r"(?:^|[-.])((?:UD-)?(?:[IT]?Q\d\w*|MXFP4\w*|B?F16|F32))(?=[.-])", re.IGNORECASE
)
_NOT_A_MODEL = re.compile("|".join((PROJECTOR, "imatrix", *DRAFT_HEADS.values())))


def choose(paths: Iterable[str], quant: str) -> list[str]:
    """Choose the file of a quant, or all its shards.

    Q4_K_M takes UD-Q4_K_M only if there is no other.
    """
    models = sorted(filter(_is_model, paths))
    for wanted in (quant,) if quant else DEFAULT_QUANTS:
        tag = re.compile(rf"(?:^|[-./]){re.escape(wanted)}[.-]", re.IGNORECASE)
        if matches := list(filter(tag.search, models)):
            return shards(max(matches, key=lambda path: is_exact(path, wanted)))
    return shards(models[0]) if models and not quant else []


def offered(paths: Iterable[str]) -> dict[str, list[str]]:
    """Return the files of each complete quant, by the name that chooses it."""
    every = set(paths)
    names = filter(None, map(name_of, sorted(filter(_is_model, every))))
    chosen = {name: choose(every, name) for name in names}
    return {name: files for name, files in chosen.items() if files and every.issuperset(files)}


def name_of(path: str) -> str:
    """Return the quant in a file's name, or an empty string."""
    return ["", *_QUANT.findall(PurePosixPath(path).name)][-1].upper()


def bits_of(path: str) -> int:
    """Return the bits for each weight that a file's name states, or 0."""
    return int(digits[0]) if (digits := re.search(r"\d+", name_of(path))) else 0


def is_exact(path: str, quant: str) -> bool:
    """Return whether a file is an exact match for this quant."""
    tag = re.escape(quant or DEFAULT_QUANTS[0])
    return bool(re.search(rf"(?:^|(?<!UD)[-./]){tag}[.-]", PurePosixPath(path).name, re.IGNORECASE))


def lookalikes(paths: Iterable[str], quant: str) -> list[str]:
    """List the files that some build of llama-server would take for this quant, such as BF16 for F16."""
    tag = re.compile(rf"{re.escape(quant)}[.-]", re.IGNORECASE)
    weights = (path for path in paths if not re.search("mmproj|mtp-", PurePosixPath(path).name))
    return list(filter(tag.search, weights))


def side_file(paths: Iterable[str], model: str, mark: str) -> list[str]:
    """Find a model's draft head or its projector, beside the model or in a folder above it."""
    folders, bits = PurePosixPath(model).parents, bits_of(model)
    found = [
        path
        for path in map(PurePosixPath, sorted(paths))
        if path.suffix == ".gguf" and mark in path.name and path.parent in folders
    ]
    found.sort(key=lambda path: (-len(path.parts), abs(bits_of(path.name) - bits)))
    return list(map(str, found[:1]))


def draft_marks(spec_type: str) -> list[str]:
    return [DRAFT_HEADS[it] for it in spec_type.split(",") if it in DRAFT_HEADS]


def is_mtp_head(path: str) -> bool:
    return MTP in PurePosixPath(path).name


def shards(path: str) -> list[str]:
    if not (shard := _SHARD.fullmatch(path)):
        return [path]
    return [f"{shard[1]}-{part:05}-of-{shard[3]}.gguf" for part in range(1, int(shard[3]) + 1)]


def _is_model(path: str) -> bool:
    return path.endswith(".gguf") and not _NOT_A_MODEL.search(PurePosixPath(path).name)
