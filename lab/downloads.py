"""The real programs that the lab is made of: Debian, llama.cpp, Ollama and a chat model."""

import asyncio
import shlex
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
TEMPLATE_PACKAGES = "systemd,systemd-sysv,dbus,openssh-server,procps,iproute2"
ADDED_PACKAGES = "python3 curl ca-certificates docker.io docker-cli docker-compose docker-buildx"
MODEL_FILE = "SmolLM2-135M-Instruct-Q8_0.gguf"


def debian() -> Path:
    def make(target: Path) -> None:
        _bootstrap(target / "root.tar", DEBIAN_PACKAGES)

    title = "building a Debian 13 system (about a minute)"
    return cached("debian", [DEBIAN_RELEASE, DEBIAN_PACKAGES], title, make) / "root.tar"


def template() -> Path:
    """A folder with a smaller system as root.tar, and in packages/ all that `provision` adds to it."""

    def make(target: Path) -> None:
        (target / "packages").mkdir()
        fetch = f"apt-get install --yes --download-only --no-install-recommends {ADDED_PACKAGES}"
        _bootstrap(
            target / "root.tar",
            TEMPLATE_PACKAGES,
            f"--customize-hook=APT_CONFIG=$MMDEBSTRAP_APT_CONFIG {fetch}",
            f"--customize-hook=sync-out /var/cache/apt/archives {shlex.quote(f'{target}/packages')}",
        )

    recipe: list[str | Path] = [DEBIAN_RELEASE, TEMPLATE_PACKAGES, ADDED_PACKAGES]
    return cached("template", recipe, "building a Debian 13 template (about a minute)", make)


def _bootstrap(tar: Path, packages: str, *options: str) -> None:
    run(
        "mmdebstrap",
        "--variant=minbase",
        f"--include={packages}",
        '--aptopt=Acquire::Check-Valid-Until "false"',  # a caching mirror may lag
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        "--format=tar",  # built in /tmp: apt's own user may not reach the checkout
        *options,
        DEBIAN_RELEASE,
        tar,
    )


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
