"""Carries TCP connections from the machine's loopback into the lab, with an optional delay."""

import asyncio
import socket
import time
from contextlib import closing, suppress

from lab.layout import DELAY, RELAYS


async def serve(listener: socket.socket) -> asyncio.Server:
    address, port = RELAYS[listener.getsockname()[1]]

    async def connect(outer_in: asyncio.StreamReader, outer_out: asyncio.StreamWriter) -> None:
        one_way = float(DELAY.read_text()) / 2000 if DELAY.exists() else 0
        with closing(outer_out), suppress(OSError):
            outer_out.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            inner_in, inner_out = await asyncio.wait_for(asyncio.open_connection(address, port), 1)
            with closing(inner_out):
                await asyncio.gather(
                    _carry(outer_in, inner_out, one_way), _carry(inner_in, outer_out, one_way)
                )

    return await asyncio.start_server(connect, sock=listener)


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    """Deliver each piece `delay` seconds after it came, without holding up the next."""
    pieces: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(maxsize=256)

    async def receive() -> None:
        with suppress(OSError):
            while piece := await source.read(65536):
                await pieces.put((time.monotonic() + delay, piece))
        await pieces.put((time.monotonic() + delay, b""))

    receiver = asyncio.create_task(receive())
    try:
        while True:
            due, piece = await pieces.get()
            await asyncio.sleep(due - time.monotonic())
            if not piece:
                sink.write_eof()
                return
            sink.write(piece)
            await sink.drain()
    finally:
        receiver.cancel()
