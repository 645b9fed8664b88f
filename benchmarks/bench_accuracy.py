"""`bench`'s generation speed, against a stopwatch on the very same requests.

A relay between `bench --url` and the server notes when each token passes. It shares no code with
`bench`. The node's own `bench` is then set against a client that sends those requests again.
"""

import json
import statistics
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.harness import deploy_afresh, inv
from lab import layout

SERVER = f"http://127.0.0.1:{layout.SERVER_PORT}"
WORDS = ("--cases", "short", "--runs", "7", "--json")
ROUNDS = 3
clocked: list[tuple[bytes, float]] = []  # each streamed request, and its speed


def fetch(path: str, body: bytes | None) -> Iterator[bytes]:
    arrivals = []
    with urllib.request.urlopen(SERVER + path, body, timeout=60) as reply:
        for line in reply:
            if line.startswith(b"data:") and b'"content":"' in line:
                arrivals.append(time.monotonic())
            yield line
    if body and len(arrivals) > 1:
        clocked.append((body, (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])))


class Relay(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        self.send_response(200)
        self.end_headers()
        self.wfile.writelines(fetch(self.path, body))

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


def tell(name: str, result: str) -> None:
    own = json.loads(result)["levels"][0]["generation"]["median"]
    theirs = statistics.median(speed for _, speed in clocked)
    print(f"{name:10} bench {own:.1f}, stopwatch {theirs:.1f} tok/s: {own / theirs - 1:+.1%}")


def main() -> None:
    deploy_afresh()
    inv("watchdog.pause")
    relay = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    url = ("--url", f"http://127.0.0.1:{relay.server_port}")
    for _ in range(ROUNDS):
        clocked.clear()
        argv = [sys.executable, "-m", "invoke", "bench", *url, *WORDS]
        tell("relayed", subprocess.run(argv, capture_output=True, text=True, check=True).stdout)
        bodies, on_node = [body for body, _ in clocked], inv("bench", *WORDS)
        clocked.clear()
        for body in bodies:
            list(fetch("/v1/chat/completions", body))
        tell("on node", on_node)


if __name__ == "__main__":
    main()
