"""Downloading a model's published files, reading its weights, and writing them as GGUF."""

import json
import struct
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path
from shutil import copyfileobj

import gguf
import numpy as np
from numpy.typing import NDArray

from lab.shell import LabError


def download(repository: str, names: Iterable[str], folder: Path) -> None:
    for name in names:
        url = f"https://huggingface.co/{repository}/resolve/main/{name}"
        try:
            with (
                urllib.request.urlopen(url, timeout=300) as reply,
                (folder / name).open("wb") as file,
            ):
                copyfileobj(reply, file)
        except OSError as error:
            raise LabError(f"could not download {url}: {error}") from None


def read_tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield the floating-point tensors of a safetensors file. A bfloat16 is the upper half of a float32."""
    data = memoryview((folder / "model.safetensors").read_bytes())
    (header_size,) = struct.unpack_from("<Q", data)
    header = json.loads(bytes(data[8 : 8 + header_size]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = (8 + header_size + offset for offset in entry["data_offsets"])
        if entry["dtype"] == "BF16":
            widened = np.frombuffer(data[start:end], dtype="<u2").astype(np.uint32) << 16
            yield name, widened.view(np.float32).reshape(entry["shape"])
        elif entry["dtype"] == "F32":
            yield name, np.frombuffer(data[start:end], np.float32).reshape(entry["shape"])


def write_out(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
