"""The check `image`: the model names the colour of a disc."""

import base64
import struct
import zlib

from .client import Client, user
from .outcomes import Absent

SIZE = 448  # pixels; some builds fail only for an image over 336
COLOURS = (("red", b"\xe0\x10\x10"), ("blue", b"\x10\x30\xe0"))
WHITE = b"\xff\xff\xff"


def colour(client: Client) -> str:
    if not client.offers("modalities", "vision"):
        raise Absent("the server has no projector")
    name, pixel = client.choose(COLOURS)
    url = f"data:image/png;base64,{base64.b64encode(disc(pixel)).decode()}"
    parts = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What colour is the circle? Answer in one word."},
    ]
    client.chat([user(parts)]).require(name)
    return "it sees the colour of a circle"


def disc(pixel: bytes) -> bytes:
    """Return a PNG file of a disc on white."""
    centre, radius = SIZE // 2, SIZE // 3
    rows = []
    for y in range(SIZE):
        half = int(max(radius**2 - (y - centre) ** 2, 0) ** 0.5)
        margin = WHITE * (centre - half)
        rows.append(b"\0" + margin + pixel * (2 * half) + margin)  # the 0 means no filter
    header = struct.pack(">IIBBBBB", SIZE, SIZE, 8, 2, 0, 0, 0)  # 8 bits each of red, green, blue
    chunks = ((b"IHDR", header), (b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b""))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )
