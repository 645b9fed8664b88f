"""llama-server's HTTP API. A request ends by its deadline, however the server behaves."""

import http.client
import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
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
            part = json.loads(self.text)
            for key in path:
                part = part[key]
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return part

    def __str__(self) -> str:
        if self.trouble:
            return self.text
        return f"HTTP {self.status}, {excerpt(str(self.get('error', 'message') or self.text))}"


@dataclass(frozen=True)
class Api:
    url: str
    key: str = field(default="", repr=False)

    def request(self, path: str, timeout: float, body: object = None) -> Reply:
        parts = urlsplit(self.url)
        secure = parts.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        connection = connect(parts.hostname or "", parts.port, timeout=timeout)
        headers = {"Content-Type": "application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        try:
            connection.connect()
        except OSError as error:
            cause = (
                f"cannot connect to {parts.hostname}:{connection.port}: {error.strerror or error}"
            )
            return Reply(text=cause, trouble="closed")

        # A socket's own timeout starts again with every byte, so a trickle would never end.
        link, expired = connection.sock, threading.Event()
        alarm = threading.Timer(timeout, _cut, (link, expired))
        alarm.daemon = True
        alarm.start()
        try:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, parts.path + path, data, headers)
            with connection.getresponse() as response:
                text = response.read(LARGEST_REPLY).decode(errors="replace")
            reply = Reply(response.status, text.replace(self.key, "***") if self.key else text)
        except TimeoutError:
            expired.set()
        except (OSError, http.client.HTTPException) as error:
            reply = Reply(text=f"the reply broke off ({type(error).__name__})", trouble="broken")
        finally:
            alarm.cancel()
            connection.close()
        if expired.is_set():
            return Reply(text=f"no reply within {timeout:.0f} s", trouble="timeout")
        return reply

    def workload(self, timeout: float) -> "Workload | None":
        """None if the server does not say. Older builds say only between two batches."""
        metrics = self.request("/metrics", timeout)
        if metrics.trouble == "timeout":
            raise TimeoutError
        counters = dict(re.findall(r"^llamacpp:(\w+) ([\d.e+]+)$", metrics.text, re.MULTILINE))
        if "n_decode_total" not in counters:
            return None
        requests = sum(
            float(counters.get(f"requests_{kind}", 0)) for kind in ("processing", "deferred")
        )
        # Counters print with six digits, so a long-lived server's can hide a step. Slots do not.
        slots = self.request("/slots", timeout).text if requests else ""
        return Workload(int(requests), float(counters["n_decode_total"]), slots)


@dataclass(frozen=True)
class Workload:
    """What a server is working on. Any difference between two of these is progress."""

    requests: int
    decodes: float
    slots: str


def excerpt(text: str, length: int = 80) -> str:
    """A server's words on one line, with nothing that a terminal would act on."""
    return repr(text if len(text) <= length else text[:length] + "...")


def _cut(link: socket.socket, expired: threading.Event) -> None:
    expired.set()
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
