"""One HTTP exchange. It ends by its deadline, however the other side behaves."""

import http.client
import json
import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

LARGEST_REPLY = 2**20
Trouble = Literal["", "closed", "timeout", "broken"]


@dataclass(frozen=True)
class Reply:
    status: int = 0
    text: str = ""  # the body, or the trouble in words
    trouble: Trouble = ""

    def get(self, *path: str | int) -> Any:
        """A part of a JSON body; None if there is no such part."""
        try:
            return part_of(json.loads(self.text), *path)
        except (ValueError, RecursionError):
            return None

    def text_at(self, *path: str | int) -> str:
        return part if isinstance(part := self.get(*path), str) else ""

    def __str__(self) -> str:
        if self.trouble:
            return self.text
        said = self.get("error", "message") or self.get("error") or self.text
        return f"HTTP {self.status}, {excerpt(str(said))}"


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
    alarm = threading.Timer(timeout, _cut, (connection.sock, expired))
    alarm.daemon = True
    alarm.start()
    try:
        connection.request("GET" if data is None else "POST", target_of(url), data, dict(headers))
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


def connection_to(url: str, timeout: float) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    return connect(parts.hostname or "", parts.port or connect.default_port, timeout=timeout)


def target_of(url: str) -> str:
    parts = urlsplit(url)
    return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def part_of(document: Any, *path: str | int) -> Any:
    try:
        for key in path:
            document = document[key]
    except (LookupError, TypeError):
        return None
    return document


def number(value: object) -> float:
    """A count or a rate from JSON; 0 if it is anything else."""
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else 0


def items(value: object) -> list[dict[str, Any]]:
    """The objects of a JSON array; none if it is anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def excerpt(text: str, length: int = 80) -> str:
    """A server's words on one line, with nothing that a terminal would act on."""
    return repr(text if len(text) <= length else text[:length] + "...")


def _cut(link: socket.socket, expired: threading.Event) -> None:
    expired.set()
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
