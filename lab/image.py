"""The server's Docker image: the real llama-server behind the CUDA stand-in."""

import os
import re
import subprocess
import tarfile
from functools import partial
from pathlib import Path

from lab.shell import run

ENTRYPOINT = "/app/llama-server"
TOOLS = ("/usr/bin/python3.13", "/usr/bin/curl", "/usr/bin/dash")
TREES = ("usr/lib/python3.13", "usr/local/lib/standins", "app", "etc/passwd", "etc/group")
LINKS = ("bin", "lib", "lib64", "usr/bin/sh", "usr/bin/python3")


def write_tar(target: Path, system: Path, llama: Path, model: Path) -> None:
    """Pack what the server needs from a root file system and a llama.cpp prefix."""
    with tarfile.open(target, "w") as tar:
        add = partial(tar.add, filter=_as_root)
        for name in (*TREES, *LINKS):
            add(system / name, name)
        for path in sorted({*TOOLS, *_system_libraries(system)}):
            real = run("chroot", system, "realpath", path).strip()
            add(system / real.lstrip("/"), re.sub(r"^/(usr/)?", "usr/", path))
        tar.add(llama / "bin/llama-server", "opt/llama.cpp/bin/llama-server")
        for name in sorted(_loaded_libraries(llama, model)):
            add((llama / "lib" / name).resolve(), f"opt/llama.cpp/lib/{name}")


def _as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """An unprivileged guest's files have shifted owners."""
    entry.uid = entry.gid = 0
    return entry


def _system_libraries(system: Path) -> set[str]:
    linked = re.findall(r"(/\S+) \(0x", run("chroot", system, "ldd", *TOOLS))
    stubs = ("libpthread.so.0", "libdl.so.2", "librt.so.1", "libffi.so.8")
    return {*linked, *(f"/lib/x86_64-linux-gnu/{name}" for name in stubs)}


def _loaded_libraries(llama: Path, model: Path) -> set[str]:
    """The third of the prefix that is used. MKL picks its kernels by CPU, so watch a real run."""
    runs: list[list[str | Path]] = [
        [llama / "bin/llama-server", "--version"],
        [llama / "bin/llama-bench", "-m", model, "-p", "40", "-n", "0", "-r", "1"],
    ]
    traced = {**os.environ, "LD_DEBUG": "libs"}
    trace = "".join(
        subprocess.run(argv, env=traced, capture_output=True, text=True, check=True).stderr
        for argv in runs
    )
    loaded = map(Path, re.findall(r"calling init: (.+)", trace))
    return {path.name for path in loaded if path.is_relative_to(llama)}
