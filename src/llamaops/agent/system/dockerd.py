"""Reading from Docker's socket. The watchdog does so at every pass, and the CLI would double its cost."""

import json
import socket
from typing import Any
from urllib.parse import quote, urlencode

from ..errors import Exit, Failure, Problem

SOCKET = "/var/run/docker.sock"
TIMEOUT = 30  # seconds
MAX_REPLY_BYTES = 2**24


def container(name: str) -> dict[str, Any] | None:
    """Return what `docker inspect` gives for a container, or None if there is none."""
    status, body = _get(f"/containers/{quote(name, safe='')}/json")
    if status not in (200, 404):
        raise _no_answer(body.decode(errors="replace").strip())
    return dict(json.loads(body)) if status == 200 else None


def build_cache() -> list[dict[str, Any]]:
    status, body = _get("/system/df?type=build-cache")
    if status != 200:
        raise _no_answer(body.decode(errors="replace").strip())
    return list(json.loads(body).get("BuildCache") or ())


def log(name: str, **window: str | int) -> str:
    """Return a container's output and errors, in order. Return an empty string if Docker has none."""
    query = urlencode({"stdout": 1, "stderr": 1, **window})
    try:
        status, body = _get(f"/containers/{quote(name, safe='')}/logs?{query}")
    except Failure:
        return ""
    return _unframed(body).decode(errors="replace") if status == 200 else ""


def _unframed(body: bytes) -> bytes:
    """Remove the header that Docker puts before each piece of a log: a stream, three zeros and a length."""
    pieces, place = [], 0
    while body[place + 1 : place + 4] == b"\0\0\0":
        end = place + 8 + int.from_bytes(body[place + 4 : place + 8], "big")
        pieces.append(body[place + 8 : end])
        place = end
    return b"".join(pieces) + body[place:]


def send(request: bytes) -> bytes:
    """Send a request to Docker's socket, and return all that comes back until it closes."""
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(TIMEOUT)
        link.connect(SOCKET)
        link.sendall(request)
        with link.makefile("rb") as reply:
            return reply.read(MAX_REPLY_BYTES)


def _get(path: str) -> tuple[int, bytes]:
    """Send a GET as HTTP/1.0, whose reply ends at the close.

    `http.client` would take 20 ms to import.
    """
    try:
        reply = send(f"GET {path} HTTP/1.0\r\nHost: docker\r\n\r\n".encode())
    except OSError as error:
        raise _no_answer(f"{SOCKET}: {error.strerror or error}") from None
    head, _, body = reply.partition(b"\r\n\r\n")
    if not (status := head[9:12]).isdigit():
        raise _no_answer(f"{SOCKET}: it closed the connection")
    return int(status), body


def _no_answer(words: str) -> Failure:
    hint = "See `systemctl status docker`. If it is not installed, run provision."
    return Failure(Exit.CHECK_FAILED, Problem("", "Docker does not answer", hint, (words,)))
