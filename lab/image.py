"""The server's Docker image: the real llama-server behind the CUDA stand-in."""

import re
import tarfile
from functools import partial
from pathlib import Path

from lab import downloads, layout, machine
from lab.shell import run

ENTRYPOINT = "/app/llama-server"
BROKEN = "broken-tools"
TOOLS = ("/usr/bin/python3.13", "/usr/bin/curl", "/usr/bin/dash", "/usr/bin/sleep")
TREES = ("usr/lib/python3.13", "usr/local/lib/standins", "app", "etc/passwd", "etc/group")
LINKS = ("bin", "lib", "lib64", "usr/bin/sh", "usr/bin/python3")


def write_tar(target: Path, system: Path, llama: Path) -> None:
    """Pack what the server needs from a root file system and a llama.cpp prefix."""
    with tarfile.open(target, "w") as tar:
        add = partial(tar.add, filter=_as_root)
        for name in (*TREES, *LINKS):
            add(system / name, name)
        for path in sorted({*TOOLS, *_system_libraries(system)}):
            real = run("chroot", system, "realpath", path).strip()
            add(system / real.lstrip("/"), re.sub(r"^/(usr/)?", "usr/", path))
        tar.add(llama / "bin/llama-server", "opt/llama.cpp/bin/llama-server")
        add(llama / "lib", "opt/llama.cpp/lib")


def _as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """An unprivileged guest's files have shifted owners."""
    entry.uid = entry.gid = 0
    return entry


def _system_libraries(system: Path) -> set[str]:
    linked = re.findall(r"(/\S+) \(0x", run("chroot", system, "ldd", *TOOLS))
    stubs = ("libpthread.so.0", "libdl.so.2", "librt.so.1", "libffi.so.8")
    return {*linked, *(f"/lib/x86_64-linux-gnu/{name}" for name in stubs)}


def load(tag: str, llama: Path, system: Path) -> None:
    """Give the running guest's Docker the image of a build. `system` is where its tools come from."""
    tar = layout.LIVE / layout.GUEST_ROOT / "image.tar"
    write_tar(tar, system, llama)
    entrypoint = f"--change 'ENTRYPOINT [\"{ENTRYPOINT}\"]'"
    machine.ssh("lxc1004", f"docker import {entrypoint} /image.tar llama-lab:{tag}")
    tar.unlink()


def add_broken() -> None:
    """Give the running guest a build that answers as before, but gives tool calls as text."""
    recipe = f"FROM llama-lab:b{downloads.LLAMA_BUILD}\nENV LLAMA_ARG_SKIP_CHAT_PARSING=1\n"
    machine.ssh("lxc1004", f"docker build --quiet --tag llama-lab:{BROKEN} -", recipe)
