"""What a node reaches over the network: a model hub with the downloads beside it, and a webhook."""

import hashlib
import json
import re
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote

from tests.sim.scheduler import scheduler

HUB_PORT, INBOX_PORT = 8000, 8001
HUB, INBOX = f"http://127.0.0.1:{HUB_PORT}", f"http://127.0.0.1:{INBOX_PORT}"


@dataclass
class Repository:
    files: dict  # their contents, by path
    token: str = ""
    bytes_a_second: float = 10**8
    breaks_after: int | None = None  # bytes of each reply
    ignores_ranges: bool = False
    most_connections: int = 100
    slow_once_from: int | None = None  # one request from this byte on gets 1 kB a second
    is_gated: bool = False  # anyone can list it, and its checksums are hidden

    @property
    def commit(self):
        return hashlib.sha1(b"".join(self.files.values())).hexdigest()


class Hub:
    def __init__(self):
        self.repositories, self.page_size, self.is_down = {}, 1000, False
        self.git_refs = {
            f"refs/{ref}": hashlib.sha1(ref.encode()).hexdigest()
            for ref in ("heads/master", "tags/b8646", "tags/b9222", "tags/v1.0.0")
        }
        self.rate_limited_until = self.connections = self.sent = 0
        self.ranges = []  # the first byte of each part of a file that was asked for

    def __call__(self, exchange):
        path = unquote(exchange.path)
        if self.is_down:
            exchange.respond(503, {})
        elif (left := round(self.rate_limited_until - scheduler.now)) > 0:
            exchange.respond(429, {}, {"RateLimit": f'"resolvers";r=0;t={left}'})
        elif path == "/llama.cpp.git/info/refs":
            listing = "".join(f"{commit}\t{ref}\n" for ref, commit in self.git_refs.items())
            exchange.respond(200, listing.encode())
        elif installer := re.match(r"/nvidia/([\d.]+)/", path):
            exchange.respond(200, f"#!simulated nvidia-installer {installer[1]}\n".encode())
        elif path == "/toolkit/gpgkey":
            exchange.respond(200, b"-----END PGP PUBLIC KEY BLOCK-----\n")
        else:
            self._serve_models(
                exchange, *re.match(r"(?:/api/models)?/(\S+?/\S+?)/(\w+)(.*)", path).groups()
            )

    def _serve_models(self, exchange, name, page, rest):
        repository = self.repositories.get(name)
        token = exchange.request_headers.get("Authorization", "").removeprefix("Bearer ")
        if not repository or repository.token not in ("", token):
            exchange.respond(401, {"error": "Invalid username or password."})
        elif page == "revision":
            exchange.respond(200, {"sha": repository.commit})
        elif page == "tree":
            self._list(exchange, repository)
        else:
            self._send(exchange, repository, repository.files[rest.split("/", 2)[2]])

    def _list(self, exchange, repository):
        start = int(parse_qs(exchange.query).get("cursor", [0])[0])
        end, files = start + self.page_size, list(repository.files.items())
        entries = [
            {"path": path, "size": len(data), "lfs": {"oid": hashlib.sha256(data).hexdigest()}}
            for path, data in files[start:end]
        ]
        for entry in entries if repository.is_gated else ():
            entry["lfs"]["oid"] = "*" * 64
        link = f'<{HUB}{exchange.path}?cursor={end}>; rel="next"'
        exchange.respond(200, entries, {"Link": link} if end < len(files) else {})

    def _send(self, exchange, repository, data):
        first, last = exchange.request_headers["Range"].removeprefix("bytes=").split("-")
        if self.connections >= repository.most_connections:
            return exchange.respond(503, {})
        data = data if repository.ignores_ranges else data[int(first) : int(last) + 1]
        data = data[: repository.breaks_after]
        self.ranges.append(int(first))
        self.connections += 1
        exchange.begin(200 if repository.ignores_ranges else 206)
        size = int(repository.bytes_a_second)
        if repository.slow_once_from and int(first) >= repository.slow_once_from:
            size, repository.slow_once_from = 1000, None
        for piece in (data[place : place + size] for place in range(0, len(data), size)):
            scheduler.sleep(len(piece) / size)
            if exchange.reply.is_closed:
                break
            exchange.write(piece)
            self.sent += len(piece)
        self.connections -= 1
        return exchange.end()


class Inbox:
    """It keeps each request, with the time that it came."""

    def __init__(self):
        self.requests, self.status = [], 204

    def __call__(self, exchange):
        if self.status == 204:
            exchange.time = scheduler.now
            self.requests.append(exchange)
        exchange.respond(self.status, b"")

    @property
    def alerts(self):
        return [json.loads(request.body) for request in self.requests if request.body]

    @property
    def heartbeats(self):
        return [request for request in self.requests if not request.body]
