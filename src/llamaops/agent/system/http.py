"""HTTP requests that end by their deadline, however the other side behaves."""

import http.client
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from .. import clock
from .namespaces import network_of
from .reply import Reply

MAX_REPLY_BYTES = 2**22
OWN_MARK = 0xA11  # on our packets, so that they pass while clients are held
ERRORS = (OSError, UnicodeError, http.client.HTTPException)


def send_request(
    url: str, timeout: float, data: bytes | None, headers: Mapping[str, str], network: int = 0
) -> Reply:
    """Send a GET, or a POST if there is data. This uses no proxy, and follows no redirect.

    `network` is a process in whose network namespace the address is meant.
    """
    with closing(PendingRequest(url, timeout, data, headers, network)) as request:
        return request.wait(timeout) or timed_out(timeout)


def timed_out(seconds: float) -> Reply:
    return Reply(0, f"no reply within {seconds:.0f} s", "timeout")


class PendingRequest:
    """A request that has been sent. It keeps its place in the server's queue until it is closed.

    A thread reads the reply: a socket's own timeout starts again with every byte of a trickle.
    """

    def __init__(
        self,
        url: str,
        connect_timeout: float,
        data: bytes | None,
        headers: Mapping[str, str],
        network: int = 0,
    ) -> None:
        self._reply: Reply | None = None
        self._link: socket.socket | None = None
        self._ended = threading.Event()
        connection = connection_to(url, connect_timeout)
        try:
            with network_of(network):
                connection.connect()
        except ssl.SSLCertVerificationError as error:
            why = f"the certificate of {connection.host} is not trusted ({error.verify_message})"
            self._end(Reply(0, f"{why}; name its issuer's file in SSL_CERT_FILE", "untrusted"))
            return
        except (OSError, UnicodeError) as error:
            why = str(getattr(error, "strerror", None) or error)
            address = f"{connection.host}:{connection.port}"
            self._end(Reply(0, f"cannot connect to {address}: {why}", "closed"))
            return
        self._link = connection.sock
        connection.sock.settimeout(None)
        request = ("GET" if data is None else "POST", _target_of(url), data, dict(headers))
        threading.Thread(target=self._send, args=(connection, request), daemon=True).start()

    def wait(self, seconds: float) -> Reply | None:
        """Wait for the reply. Return None if it has not come in time."""
        self._ended.wait(seconds)
        return self._reply

    def close(self) -> None:
        if self._link and not self._reply:
            _shut_down(self._link)

    def _send(self, connection: http.client.HTTPConnection, request: tuple[Any, ...]) -> None:
        started = clock.monotonic()
        try:
            connection.request(*request)
            with connection.getresponse() as response:
                text = response.read(MAX_REPLY_BYTES).decode(errors="replace")
            reply = Reply(response.status, text, seconds=clock.monotonic() - started)
        except (*ERRORS, ValueError) as error:
            reply = Reply(0, f"the reply broke off ({type(error).__name__})", "broken")
        connection.close()
        self._end(reply)

    def _end(self, reply: Reply) -> None:
        self._reply = reply
        self._ended.set()


class StreamedPost:
    """A POST whose reply may take any time. Another thread ends it with `cut`."""

    def __init__(self, url: str, data: bytes, headers: Mapping[str, str], network: int = 0) -> None:
        self._network = network
        self._url, self._data, self._headers = url, data, dict(headers)
        self._link: socket.socket | None = None
        self._is_cut = False

    @contextmanager
    def response(self, connect_timeout: float) -> Iterator[http.client.HTTPResponse]:
        """Send the request. Sending and reading raise one of `ERRORS`."""
        connection = connection_to(self._url, connect_timeout)
        try:
            with network_of(self._network):
                connection.connect()
            self._link = connection.sock
            connection.sock.settimeout(None)
            if self._is_cut:
                raise ConnectionAbortedError
            connection.request("POST", _target_of(self._url), self._data, self._headers)
            yield connection.getresponse()
        finally:
            connection.close()

    def cut(self) -> None:
        self._is_cut = True
        if self._link:
            _shut_down(self._link)


def try_to_listen(host: str, port: int) -> None:
    """Raise OSError if no server could listen on this address now."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    socket.create_server((host, port), family=family).close()


def connection_to(url: str, timeout: float) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = connect(parts.hostname or "", parts.port or connect.default_port, timeout=timeout)
    connection._create_connection = _connect_with_mark  # type: ignore[attr-defined]
    return connection


def free_port() -> int:
    with socket.create_server(("0.0.0.0", 0)) as listener:
        return int(listener.getsockname()[1])


def knock(url: str) -> None:
    """Open a connection, and close it."""
    with closing(connection_to(url, 5)) as connection:
        connection.connect()


def _connect_with_mark(address: tuple[str, int], timeout: float, _source: object) -> socket.socket:
    """Like `socket.create_connection`, which cannot set an option before it connects."""
    error = OSError("the name has no address")
    for family, kind, protocol, _, target in socket.getaddrinfo(*address, type=socket.SOCK_STREAM):
        try:
            with socket.socket(family, kind, protocol) as link:
                with suppress(OSError, AttributeError):  # only root on Linux can, and needs to
                    link.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, OWN_MARK)
                link.settimeout(timeout)
                link.connect(target)
                return link.dup()
        except OSError as failed:
            error = failed
    raise error


def _target_of(url: str) -> str:
    parts = urlsplit(url)
    return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def _shut_down(link: socket.socket) -> None:
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
