"""Downloading and checking a 1 GB model: the agent, and `aria2c -x8`.

The hub is the lab's, on this machine's loopback. It needs aria2 (`apt install aria2`).
"""

import hashlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab.layout import CHECKOUT

SIZE, RATE, ROUNDS = 10**9, 25 * 10**6, 5
HUB = """
import sys, http.server, pathlib
from lab.standins import hub
hub.ROOT = pathlib.Path(sys.argv[1])
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), hub.Hub)
print(server.server_port, flush=True)
server.serve_forever()
"""
AGENT = """
import sys, pathlib, types
from llamaops.agent.models.hub import Hub
hub = Hub(types.SimpleNamespace(endpoint=sys.argv[1], token=""))
commit, blobs = hub.listing("lab/big")
hub.download("lab/big", commit, blobs["big.gguf"], pathlib.Path(sys.argv[2]))
"""


def measure(argv: list[str], source: Path, target: Path) -> tuple[float, float]:
    """The seconds until the file is on the disk, and the most megabytes in memory."""
    started = time.monotonic()
    process = subprocess.Popen(
        argv, env={"PATH": os.defpath, "PYTHONPATH": str(source)}, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    with target.open("rb") as file:
        os.fsync(file.fileno())
    seconds = time.monotonic() - started
    if status or target.stat().st_size != SIZE:
        raise SystemExit(f"{argv[0]} failed")
    target.unlink()
    return seconds, usage.ru_maxrss / 1000


def compare(url: str, scratch: Path, sha256: str) -> None:
    target = scratch / "out"
    aria2 = [
        "aria2c",
        "-x8",
        "-s8",
        "--no-conf",
        f"--checksum=sha-256={sha256}",
        "-d",
        str(scratch),
    ]
    tools = {
        "llamaops": ([sys.executable, "-S", "-c", AGENT, url, str(target)], CHECKOUT / "src"),
        "aria2c -x8": ([*aria2, "-o", "out", f"{url}/lab/big/resolve/main/big.gguf"], scratch),
    }
    rounds = [[measure(*it, target) for it in tools.values()] for _ in range(ROUNDS)]
    for name, runs in zip(tools, zip(*rounds, strict=True), strict=True):
        seconds, memory = zip(*runs, strict=True)
        print(f"  {name:12}{statistics.median(seconds):6.2f} s {max(memory):4.0f} MB", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        scratch, digest = Path(folder), hashlib.sha256()
        (repository := scratch / "lab/big").mkdir(parents=True)
        with (repository / "big.gguf").open("wb") as file:
            for _ in range(1000):
                file.write(data := os.urandom(SIZE // 1000))
                digest.update(data)
        argv = [sys.executable, "-c", HUB, folder]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as hub:
            try:
                assert hub.stdout
                url = f"http://127.0.0.1:{int(hub.stdout.readline())}"
                print("With no limit")
                compare(url, scratch, digest.hexdigest())
                (repository / ".rate").write_text(str(RATE))
                print(f"With {RATE / 10**6:.0f} MB/s for each connection")
                compare(url, scratch, digest.hexdigest())
            finally:
                hub.kill()


if __name__ == "__main__":
    main()
