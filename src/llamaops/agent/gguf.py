"""The header of a GGUF file (version 2 or 3, little-endian). A bad one raises ValueError."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

_SCALARS = {kind: struct.Struct(f"<{code}") for kind, code in enumerate("BbHhIif?")}
_SCALARS |= {10: struct.Struct("<Q"), 11: struct.Struct("<q"), 12: struct.Struct("<d")}
_U32, _STRING, _ARRAY, _U64 = 4, 8, 9, 10
# Each is several times what the largest published models need.
_MAX_ENTRIES, _MAX_ITEMS, _MAX_HEADER_BYTES = 2**16, 2**21, 2**27
_MAX_STORED_ITEMS = 4096  # of a longer array, which is a tokenizer's, only the length is kept

# By ggml's type number: the elements of a block, and its bytes.
BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34),
    10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210), 16: (256, 66),
    17: (256, 74), 18: (256, 98), 19: (256, 50), 20: (32, 18), 21: (256, 110), 22: (256, 82),
    23: (256, 136), 29: (256, 56), 30: (1, 2), 34: (256, 54), 35: (256, 66), 39: (32, 17),
}  # fmt: skip


class Damaged(ValueError):
    """No version of the format could read this file."""


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    size: int  # in bytes


@dataclass(frozen=True)
class Header:
    keys: dict[str, Any]
    tensors: dict[str, Tensor]
    is_whole: bool  # the file is long enough for its tensors


def read(file: IO[bytes], size: int) -> Header:
    """Read a header. Nothing after it is read, so `file` may be a download."""
    reader = _Reader(file, size)
    keys = dict(reader.keys())
    entries = sorted(reader.tensor() for _ in range(reader.tensors))
    alignment = keys.get("general.alignment", 32)
    if type(alignment) is not int or alignment < 1:
        raise ValueError(f"its header claims an alignment of {alignment}")
    data = size - math.ceil(reader.place / alignment) * alignment
    tensors, end = {}, 0
    limits = [*(entry[0] for entry in entries[1:]), data]
    for (offset, name, shape, kind), limit in zip(entries, limits, strict=False):
        elements, block = BLOCKS.get(kind, (0, 0))
        length = math.prod(shape) // elements * block if elements else max(limit - offset, 0)
        if offset < end or offset + length > 2**48:
            raise ValueError(f"its header gives {name!r} an impossible place or size")
        tensors[name], end = Tensor(shape, length), offset + length
    return Header(keys, tensors, is_whole=end <= max(data, 0))


def model_keys(path: Path) -> dict[str, Any]:
    """Read the keys that come before the tokenizer's, which are slow to read."""
    with path.open("rb") as file:
        keys = _Reader(file, path.stat().st_size).keys()
        return dict(takewhile(lambda entry: not entry[0].startswith("tokenizer."), keys))


def empty_model(architecture: str) -> bytes:
    """Return a file with no tensors, whose one key names its architecture."""

    def text(value: bytes) -> bytes:
        return struct.pack("<Q", len(value)) + value

    key = text(b"general.architecture") + struct.pack("<I", _STRING) + text(architecture.encode())
    return b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + key + bytes(32)


class _Reader:
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size, self.place = file, size, 0
        if size < 4 or self._bytes(4) != b"GGUF":
            raise Damaged("it is not a GGUF file")
        if (version := self._scalar(_U32)) not in (2, 3):
            raise ValueError(f"it is GGUF version {version}, and only 2 and 3 are known")
        self.tensors = self._count(_MAX_ENTRIES, "tensors")
        self._keys = self._count(_MAX_ENTRIES, "keys")

    def keys(self) -> Iterator[tuple[str, Any]]:
        for _ in range(self._keys):
            yield self._string(), self._value(self._scalar(_U32))

    def tensor(self) -> tuple[int, str, tuple[int, ...], int]:
        """Read a tensor's offset, name, shape and type."""
        name, rank = self._string(), self._scalar(_U32)
        if not 1 <= rank <= 4:
            raise ValueError(f"its header claims a tensor of {rank} dimensions")
        shape = tuple(self._scalar(_U64) for _ in range(rank))
        kind = self._scalar(_U32)
        return self._scalar(_U64), name, shape, kind

    def _value(self, kind: int) -> Any:
        if kind != _ARRAY:
            return self._item(kind)
        of, count = self._scalar(_U32), self._count(_MAX_ITEMS, "items in one list")
        if count <= _MAX_STORED_ITEMS:
            return [self._item(of) for _ in range(count)]
        if of == _STRING:
            self._skip_strings(count)
        else:
            self._bytes(count * self._form(of).size)
        return range(count)

    def _item(self, kind: int) -> Any:
        return self._string() if kind == _STRING else self._scalar(kind)

    def _string(self) -> str:
        return self._bytes(self._count(_MAX_HEADER_BYTES, "bytes in one text")).decode(
            errors="replace"
        )

    def _skip_strings(self, count: int) -> None:
        """Skip a tokenizer's half a million strings.

        Each read takes one string and the next one's length.
        """
        length = self._scalar(_U64)
        for _ in range(count - 1):
            length = int.from_bytes(self._bytes(length + 8)[-8:], "little")
        self._bytes(length)

    def _count(self, most: int, of: str) -> int:
        if (count := int(self._scalar(_U64))) > most:
            raise ValueError(f"its header claims {count} {of}")
        return count

    def _scalar(self, kind: int) -> Any:
        form = self._form(kind)
        return form.unpack(self._bytes(form.size))[0]

    def _form(self, kind: int) -> struct.Struct:
        if kind not in _SCALARS:
            raise ValueError(f"its header has a value of the unknown type {kind}")
        return _SCALARS[kind]

    def _bytes(self, count: int) -> bytes:
        self.place += count
        if self.place > _MAX_HEADER_BYTES:
            raise ValueError(f"its header runs past {_MAX_HEADER_BYTES // 2**20} MiB")
        if self.place > self._size or len(data := self._file.read(count)) < count:
            raise Damaged("its header is cut short")
        return data
