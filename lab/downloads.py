"""The real programs that the lab is made of: Debian, llama.cpp, Ollama and a chat model."""

import asyncio
import tempfile
from pathlib import Path

from lab.cache import cached
from lab.layout import CACHE, RECIPE
from lab.shell import LabError, run

DEBIAN_RELEASE = "trixie"
DEBIAN_PACKAGES = (
    "systemd,systemd-sysv,dbus,openssh-server,python3,sudo,curl,procps,iproute2,iptables,"
    "lxc,bindfs,fuse3,docker.io,docker-cli,docker-compose,docker-buildx,libfaketime,promtool"
)
MODEL_FILE = "SmolLM2-135M-Instruct-Q8_0.gguf"


def debian() -> Path:
    def make(target: Path) -> None:
        run(
            "mmdebstrap",
            "--variant=minbase",
            f"--include={DEBIAN_PACKAGES}",
            '--aptopt=Acquire::Check-Valid-Until "false"',  # a caching mirror may lag
            "--dpkgopt=force-unsafe-io",
            "--dpkgopt=path-exclude=/usr/share/doc/*",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            "--format=tar",  # built in /tmp: apt's own user may not reach the checkout
            DEBIAN_RELEASE,
            target / "root.tar",
        )

    title = "building a Debian 13 system (about a minute)"
    return cached("debian", [DEBIAN_RELEASE, DEBIAN_PACKAGES], title, make) / "root.tar"


def llama_cpp(build: str) -> Path:
    return _from_conda_forge(f"llama-{build}", f"llama.cpp =={build} cpu*")


def ollama() -> Path:
    return _from_conda_forge("ollama", "ollama ==0.24.0 cpu*")


def _from_conda_forge(name: str, spec: str) -> Path:
    async def install(prefix: Path) -> None:
        import rattler

        machine = rattler.VirtualPackage.detect()
        try:
            packages = await rattler.solve(["conda-forge"], [spec], virtual_packages=machine)
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                await rattler.install(packages, prefix, Path(scratch), show_progress=False)
        except Exception as error:  # rattler's errors share no base class
            raise LabError(f"could not install {spec} from conda-forge: {error}") from None

    return cached(name, [spec], f"installing {spec}", lambda prefix: asyncio.run(install(prefix)))


def chat_model(llama: Path) -> Path:
    def make(target: Path) -> None:
        from lab import model

        try:
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                model.build(target / MODEL_FILE, Path(scratch), llama / "bin/llama-quantize")
        except OSError as error:
            raise LabError(f"could not download {model.SOURCE}: {error}") from None

    title = "downloading and converting the chat model (270 MB)"
    return cached("model", [RECIPE / "model.py"], title, make) / MODEL_FILE
