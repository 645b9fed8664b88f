"""HTTP requests that end by their deadline, however the other side behaves."""

import http.client
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from ..web import Reply

LARGEST_REPLY = 2**20
ERRORS = (OSError, UnicodeError, http.client.HTTPException)


def exchange(url: str, timeout: float, data: bytes | None, headers: Mapping[str, str]) -> Reply:
    """GET, or POST if there is data. It uses no proxy, and follows no redirect."""
    connection = connection_to(url, timeout)
    try:
        connection.connect()
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", None) or error
        return Reply(0, f"cannot connect to {connection.host}:{connection.port}: {why}", "closed")

    # A socket's own timeout starts again with every byte, so a trickle would never end.
    expired = threading.Event()
    alarm = threading.Timer(timeout, _expire, (connection.sock, expired))
    alarm.daemon = True
    alarm.start()
    try:
        connection.request("GET" if data is None else "POST", _target_of(url), data, dict(headers))
        with connection.getresponse() as response:
            reply = Reply(response.status, response.read(LARGEST_REPLY).decode(errors="replace"))
    except TimeoutError:
        expired.set()
    except (OSError, http.client.HTTPException) as error:
        reply = Reply(0, f"the reply broke off ({type(error).__name__})", "broken")
    finally:
        alarm.cancel()
        connection.close()
    return Reply(0, f"no reply within {timeout:.0f} s", "timeout") if expired.is_set() else reply


class StreamedPost:
    """A POST whose reply may take any time. Another thread ends it with `cut`."""

    def __init__(self, url: str, data: bytes, headers: Mapping[str, str]) -> None:
        self._url, self._data, self._headers = url, data, dict(headers)
        self._link: socket.socket | None = None
        self._is_cut = False

    @contextmanager
    def response(self, connect_timeout: float) -> Iterator[http.client.HTTPResponse]:
        """Send the request. Sending and reading raise one of `ERRORS`."""
        connection = connection_to(self._url, connect_timeout)
        try:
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
    return connect(parts.hostname or "", parts.port or connect.default_port, timeout=timeout)


def _target_of(url: str) -> str:
    parts = urlsplit(url)
    return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def _expire(link: socket.socket, expired: threading.Event) -> None:
    expired.set()
    _shut_down(link)


def _shut_down(link: socket.socket) -> None:
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
