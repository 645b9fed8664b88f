"""The metadata at the head of a GGUF file (version 2 or 3, little-endian)."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

_SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LONGEST = 2**20  # bytes of a string, or items of an array


def model_keys(path: Path) -> dict[str, Any]:
    """The keys before the tokenizer's, which are long. Raises ValueError on any other file."""
    with path.open("rb") as file:
        return dict(_until_the_tokenizer(file))


def _until_the_tokenizer(file: IO[bytes]) -> Iterator[tuple[str, Any]]:
    if file.read(4) != b"GGUF" or _scalar(file, "I") not in (2, 3):
        raise ValueError("it is not a GGUF file")
    _tensors, keys = _scalar(file, "Q"), _length(file)
    for _ in range(keys):
        if (key := _value(file, _STRING)).startswith("tokenizer."):
            return
        yield key, _value(file, _scalar(file, "I"))


def _value(file: IO[bytes], kind: int, *, in_array: bool = False) -> Any:
    if kind == _STRING:
        return _exactly(file, _length(file)).decode(errors="replace")
    if kind == _ARRAY and not in_array:
        of = _scalar(file, "I")
        return [_value(file, of, in_array=True) for _ in range(_length(file))]
    if kind not in _SCALARS:
        raise ValueError(f"its header has a value of the unknown type {kind}")
    return _scalar(file, _SCALARS[kind])


def _length(file: IO[bytes]) -> int:
    if (length := int(_scalar(file, "Q"))) > _LONGEST:
        raise ValueError(f"its header claims a length of {length}")
    return length


def _scalar(file: IO[bytes], code: str) -> Any:
    return struct.unpack(f"<{code}", _exactly(file, struct.calcsize(f"<{code}")))[0]


def _exactly(file: IO[bytes], count: int) -> bytes:
    if len(data := file.read(count)) < count:
        raise ValueError("its header is cut short")
    return data
