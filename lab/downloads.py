"""The real programs and models that the lab is made of. Each is fetched when it is first needed."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.cache import cached
from lab.layout import CACHE, RECIPE
from lab.shell import LabError, run
from llamaops.agent.probe.questions import CAPITALS

DEBIAN_RELEASE = "trixie"
DEBIAN_PACKAGES = (
    "systemd,systemd-sysv,dbus,openssh-server,python3,sudo,curl,procps,iproute2,iptables,"
    "lxc,bindfs,fuse3,docker.io,docker-cli,docker-compose,docker-buildx"
)
TEMPLATE_PACKAGES = "systemd,systemd-sysv,dbus,openssh-server,python3,procps,iproute2"
ADDED_PACKAGES = (
    "python3 python3.13-minimal curl ca-certificates "
    "docker.io docker-cli docker-compose docker-buildx "
    "dkms build-essential linux-headers-amd64 pahole cmake git libssl-dev libgomp1"
)
LLAMA_BUILD, OLDER_LLAMA_BUILD = "9222", "8646"
LLAMA_PROGRAMS = ("llama-server", "llama-quantize", "llama-gguf-split")
EMBED_FILE, RERANK_FILE = "all-MiniLM-L6-v2-F32.gguf", "ms-marco-MiniLM-L6-v2-F32.gguf"


def debian() -> Path:
    def make(target: Path) -> None:
        _bootstrap(target / "root.tar.zst", DEBIAN_PACKAGES)

    title = "building a Debian 13 system (about a minute)"
    return cached("system", [DEBIAN_RELEASE, DEBIAN_PACKAGES], title, make) / "root.tar.zst"


def template() -> Path:
    """A folder with a smaller system as root.tar, and in packages/ all that `provision` and a build add."""

    def make(target: Path) -> None:
        (target / "packages").mkdir()
        fetch = f"apt-get install --yes --download-only --no-install-recommends --reinstall {ADDED_PACKAGES}"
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
        "--dpkgopt=path-exclude=/usr/bin/ctr",  # Docker uses neither of these
        "--dpkgopt=path-exclude=/usr/bin/containerd-shim-runc-v1",
        "--format=tar",  # built in /tmp: apt's own user may not reach the checkout
        *options,
        DEBIAN_RELEASE,
        tar,
    )


def llama_cpp(build: str = LLAMA_BUILD) -> Path:
    """A folder with the programs in bin/, and in lib/ the third of their libraries that they load."""
    spec = f"llama.cpp =={build} cpu*"

    def make(target: Path) -> None:
        with _from_conda_forge(spec) as prefix:
            libraries = (f"lib/{name}" for name in _loaded_libraries(prefix))
            for name in (*libraries, *(f"bin/{program}" for program in LLAMA_PROGRAMS)):
                (target / name).parent.mkdir(exist_ok=True)
                (target / name).hardlink_to((prefix / name).resolve())

    return cached(f"llama-{build}", [spec, *LLAMA_PROGRAMS], f"installing {spec}", make)


def _loaded_libraries(prefix: Path) -> set[str]:
    """MKL picks its kernels by CPU, so watch a real run."""
    model = lookup_models() / "lookup-F32.gguf"
    runs: list[list[str | Path]] = [
        [prefix / "bin/llama-bench", "-m", model, "-p", "40", "-n", "0", "-r", "1"]
    ]
    runs += [[prefix / "bin" / program, "--help"] for program in LLAMA_PROGRAMS]
    traced = {**os.environ, "LD_DEBUG": "libs"}
    trace = "".join(
        subprocess.run(argv, env=traced, capture_output=True, text=True).stderr for argv in runs
    )
    loaded = map(Path, re.findall(r"calling init: (.+)", trace))
    return {path.name for path in loaded if path.is_relative_to(prefix)}


def ollama() -> Path:
    spec = "ollama ==0.24.0 cpu*"

    def make(target: Path) -> None:
        with _from_conda_forge(spec) as prefix:
            shutil.copytree(prefix, target, symlinks=True, dirs_exist_ok=True)

    return cached("ollama", [spec], f"installing {spec}", make)


def ntfy() -> Path:
    return _one_program("ntfy", "2.21.0")


def caddy() -> Path:
    return _one_program("caddy", "2.11.2")


def _one_program(name: str, version: str) -> Path:
    spec = f"{name} =={version}"

    def make(target: Path) -> None:
        with _from_conda_forge(spec) as prefix:
            shutil.copy(prefix / "bin" / name, target)

    return cached(name, [spec], f"installing {spec}", make) / name


def promtool() -> Path:
    return _from_debian("promtool", "./usr/bin") / "usr/bin/promtool"


def registry() -> Path:
    return _from_debian("docker-registry", "./usr/bin") / "usr/bin/docker-registry"


def nvidia_smi() -> Path:
    root = _from_debian("nvidia-smi", "./usr/lib/nvidia", "--components=main,contrib,non-free")
    return root / "usr/lib/nvidia/current/nvidia-smi"


def _from_debian(package: str, folder: str, *options: str) -> Path:
    """A root that holds one folder of a package and of what it depends on."""

    def make(target: Path) -> None:
        _bootstrap(target / "root.tar", package, "--variant=extract", *options)
        run("tar", "--extract", "--file", target / "root.tar", "--directory", target, folder)
        (target / "root.tar").unlink()

    return cached(package, [DEBIAN_RELEASE], f"fetching {package} from Debian", make)


def lavapipe() -> Path:
    """Mesa's Vulkan driver for the CPU."""
    spec = "mesa-lavapipe"

    def make(target: Path) -> None:
        with _from_conda_forge(spec) as prefix:
            shutil.copytree(prefix / "lib", target / "lib", symlinks=True)

    return cached("lavapipe", [spec], f"installing {spec}", make) / "lib/libvulkan_lvp.so"


def kubernetes() -> Path:
    """A folder whose usr/bin has Kubernetes, etcd, containerd and runc. None of them is installed."""
    specs = ("kubernetes-server ==1.34.3", "kubernetes-client ==1.34.3")
    programs = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl")
    packages = ("etcd-server", "containerd", "runc", "containernetworking-plugins")

    def make(target: Path) -> None:
        run("apt-get", "update")
        run("env", f"--chdir={target}", "apt-get", "download", *packages)  # they suit this machine
        for package in target.glob("*.deb"):
            run("dpkg-deb", "--extract", package, target)
            package.unlink()
        with _from_conda_forge(*specs) as prefix:
            for name in programs:
                shutil.copy(prefix / "bin" / name, target / "usr/bin")

    return cached("kubernetes", [*specs, *packages], "fetching Kubernetes", make)


def open_webui() -> Path:
    """A Python that has Open WebUI, without the gigabytes that it needs only to run models itself."""
    release, python = "open-webui==0.12.4", "python 3.11.*"
    left_out = "accelerate faster-whisper opencv-python-headless rapidocr sentence-transformers transformers"
    listing = "from importlib.metadata import requires; print(*requires('open-webui'), sep='\\n')"

    def make(target: Path) -> None:
        with _from_conda_forge(python, "pip") as prefix:
            shutil.copytree(prefix, target, symlinks=True, dirs_exist_ok=True)
        program = target / "bin/python"
        install = (program, "-m", "pip", "install", "--quiet", "--no-compile", "--no-cache-dir")
        run(*install, "--no-deps", release)
        needed = (it for it in run(program, "-c", listing).splitlines() if "extra ==" not in it)
        run(*install, *(it for it in needed if it.partition("==")[0] not in left_out.split()))

    return (
        cached("open-webui", [release, python, left_out], f"installing {release}", make)
        / "bin/python"
    )


@contextmanager
def _from_conda_forge(*specs: str) -> Iterator[Path]:
    """A temporary folder in which the packages are installed."""

    async def install(scratch: Path) -> None:
        import rattler

        machine = rattler.VirtualPackage.detect()
        try:
            packages = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
            await rattler.install(packages, scratch / "prefix", scratch, show_progress=False)
        except Exception as error:  # rattler's errors share no base class
            raise LabError(f"could not install {specs[0]} from conda-forge: {error}") from None

    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        asyncio.run(install(Path(scratch)))
        yield Path(scratch, "prefix")


def chat_model() -> Path:
    return _chat_model("model", "HuggingFaceTB/SmolLM2-135M-Instruct", 270)


def tools_model() -> Path:
    """A model that can call tools."""
    return _chat_model("tools-model", "ibm-granite/granite-4.0-350m", 705)


def vision_model() -> Path:
    """A model that can see. Its projector is beside it."""
    return _chat_model("vision-model", "HuggingFaceTB/SmolVLM-256M-Instruct", 513)


def _chat_model(name: str, repository: str, megabytes: int) -> Path:
    file = f"{repository.partition('/')[2]}-Q8_0.gguf"

    def make(target: Path) -> None:
        from lab import model

        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            model.build(
                repository, target / file, Path(scratch), llama_cpp() / "bin/llama-quantize"
            )

    title = f"downloading and converting {repository} ({megabytes} MB)"
    return cached(name, [RECIPE / "model.py", RECIPE / "projector.py"], title, make) / file


def encoder_models() -> Path:
    """A folder with the embedding model, the rerank model, and a layer norm of each."""

    def make(target: Path) -> None:
        from lab import encoders

        for repository, file in ((encoders.EMBEDDER, EMBED_FILE), (encoders.RERANKER, RERANK_FILE)):
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                encoders.build(repository, target / file, Path(scratch))

    title = "downloading and converting the embedding and rerank models (180 MB)"
    return cached("encoders", [RECIPE / "encoders.py"], title, make)


def lookup_models() -> Path:
    """A folder with the lookup model, a copy of it that answers garbage, and its last layer norm."""

    def make(target: Path) -> None:
        from lab import lookup

        lookup.write(target / "lookup-F32.gguf")
        lookup.write(target / "nan-F32.gguf", with_nan=True)
        (target / "lookup_norm.weight").write_bytes(lookup.LAST_NORM.tobytes())

    recipe: list[str | Path] = [RECIPE / "lookup.py", *CAPITALS]
    return cached("lookup", recipe, "writing the lookup model", make)
