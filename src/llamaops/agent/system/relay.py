"""A loopback port whose connections reach a server as the agent's own do, even during a hold."""

import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from .http import connection_to
from .namespaces import network_of

CONNECT_TIMEOUT = 5


@contextmanager
def relay_to(url: str, network: int = 0) -> Iterator[str]:
    """Yield an address that leads to the server at `url`, until the end of the block."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_accept, args=(listener, url, network), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)  # this ends the thread's wait


def _accept(listener: socket.socket, url: str, network: int) -> None:
    with suppress(OSError):
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_serve, args=(client, url, network), daemon=True).start()


def _serve(client: socket.socket, url: str, network: int) -> None:
    with client, closing(connection_to(url, CONNECT_TIMEOUT)) as server, suppress(OSError):
        with network_of(network):
            server.connect()
        server.sock.settimeout(None)
        threading.Thread(target=_copy, args=(client, server.sock), daemon=True).start()
        _copy(server.sock, client)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
