"""A model hub with Hugging Face's addresses, serving /srv/hub/OWNER/REPO on the guest's loopback.

Beside a repository's files, `.token` makes it private and `.rate` limits it to so many bytes a
second. It also lists the refs of a llama.cpp repository, as a git server would, and serves NVIDIA's
installers of any version, and /srv/mirror.
"""

import functools
import hashlib
import json
import re
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from . import programs

ROOT = Path("/srv/hub")
MIRROR = Path("/srv/mirror")
REPOSITORY = r"(\w[\w.-]*/\w[\w.-]*)"
PIECE = 1 << 20


@functools.cache
def _sha256(path: Path, _version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _tree(repository: Path) -> list[dict[str, object]]:
    return [
        {
            "type": "file",
            "path": str(path.relative_to(repository)),
            "size": path.stat().st_size,
            "lfs": {"oid": _sha256(path, path.stat().st_mtime_ns), "size": path.stat().st_size},
        }
        for path in sorted(repository.rglob("*.gguf"))
    ]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path)
        installer = re.fullmatch(r"/nvidia/([\d.]+)/NVIDIA-Linux-x86_64-\1\.run", path)
        if path == "/llama.cpp.git/info/refs":
            self._send_file(ROOT / "git-refs", ROOT / ".rate")
        elif installer:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(programs.script("installer", "main", installer[1]).encode())
        elif path.startswith("/mirror/"):
            self._serve_mirror(path)
        else:
            self._serve_models(path)

    def _serve_mirror(self, path: str) -> None:
        file = Path("/srv" + path).resolve()
        if file.is_relative_to(MIRROR) and file.is_file():
            self._send_file(file, ROOT / ".rate")
        else:
            self._reply(404, {})

    def _serve_models(self, path: str) -> None:
        request = re.fullmatch(
            rf"/api/models/{REPOSITORY}/(revision|tree)(.*)", path
        ) or re.fullmatch(rf"/{REPOSITORY}/(resolve)/\w+/(.+)", path)
        if not request or not self._may_read(ROOT / request[1]):
            self._reply(401, {"error": "Invalid username or password."})  # also for no such repo
            return
        repository = ROOT / request[1]
        tree = _tree(repository)
        if request[2] == "revision":
            commit = hashlib.sha1(json.dumps(tree).encode()).hexdigest()
            self._reply(200, {"sha": commit})
        elif request[2] == "tree":
            self._reply(200, tree)
        elif any(entry["path"] == request[3] for entry in tree):
            with suppress(ConnectionError):
                self._send_file(repository / request[3], repository / ".rate")
        else:
            self._reply(404, {"error": "Entry not found"})

    def _may_read(self, repository: Path) -> bool:
        token = repository / ".token"
        if token.exists():
            return self.headers["Authorization"] == f"Bearer {token.read_text().strip()}"
        return repository.is_dir()

    def _reply(self, status: int, document: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def _send_file(self, path: Path, rate: Path) -> None:
        size = path.stat().st_size
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start = int(wanted[1]) if wanted else 0
        end = min(int(wanted[2]) + 1, size) if wanted and wanted[2] else size
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Type", "application/octet-stream")
        self.send_header("Content-Length", str(end - start))
        if wanted:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
        self.end_headers()
        with path.open("rb") as file:
            file.seek(start)
            while piece := file.read(min(PIECE, end - file.tell())):
                self.wfile.write(piece)
                with suppress(FileNotFoundError):
                    time.sleep(len(piece) / int(rate.read_text()))


def main(_argv: list[str]) -> None:
    ThreadingHTTPServer(("127.0.0.1", 8000), Hub).serve_forever()
