"""What a bare host would fetch from the internet: packages, a container template and an image.

It is /srv/mirror in the host and its guests, and the hub serves it too.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from functools import partial
from pathlib import Path

from lab import assemble, downloads, image
from lab.cache import cached
from lab.layout import CACHE, GUEST_ROOT, RECIPE
from lab.shell import run

TEMPLATE = "debian-13-standard_13.1-2_amd64.tar.zst"  # a plain tar, under Proxmox's kind of name
SOURCES = "deb [trusted=yes] file:/srv/mirror/debian ./\n"
PROXMOX_SOURCES = "deb [trusted=yes] file:/srv/mirror/proxmox trixie pve-no-subscription\n"


def contents(pristine: Path) -> Path:
    base = downloads.template()
    title = "building the package mirror and the container template"
    recipe: list[str | Path] = [pristine.name, base.name, RECIPE / "mirror.py"]
    return cached("mirror", recipe, title, partial(_make, pristine / GUEST_ROOT, base))


def later_kernel() -> str:
    """A kernel whose real headers the mirror has."""
    (headers,) = downloads.template().glob("packages/linux-headers-[0-9]*-amd64_*")
    return headers.name.removeprefix("linux-headers-").partition("_")[0]


def use_for_apt(root: Path) -> None:
    shutil.rmtree(root / "etc/apt/sources.list.d")
    (root / "etc/apt/sources.list.d").mkdir()
    (root / "etc/apt/sources.list").write_text(SOURCES)


def _make(guest: Path, base: Path, target: Path) -> None:
    shutil.copytree(guest / "srv/hub", target / "hub")
    _debian(target / "debian", base / "packages")
    _proxmox(target / "proxmox", later_kernel())
    _toolkit(target / "toolkit")
    _registry(target / "registry", guest)
    _template(target / "templates" / TEMPLATE, base / "root.tar")
    run("chmod", "--recursive", "a+rX", target)


def _debian(folder: Path, real_packages: Path) -> None:
    shutil.copytree(
        real_packages,
        folder,
        copy_function=os.link,
        ignore=shutil.ignore_patterns("lock", "partial"),
    )
    _index(folder)


def _proxmox(folder: Path, later: str) -> None:
    _package(folder, f"proxmox-headers-{later}", lambda _: None, f"linux-headers-{later}, pahole")
    kernel = os.uname().release
    for name in ("proxmox-default-headers", f"proxmox-headers-{'.'.join(kernel.split('.')[:2])}"):
        _package(folder, name, lambda root: None)
    sources = f"usr/lib/modules/{kernel}/build"
    _package(folder, f"proxmox-headers-{kernel}", lambda root: (root / sources).mkdir(parents=True))
    for architecture, index in (("amd64", _index(folder)), ("all", b"")):
        component = folder / f"dists/trixie/pve-no-subscription/binary-{architecture}"
        component.mkdir(parents=True)
        (component / "Packages").write_bytes(index)


def _toolkit(folder: Path) -> None:
    """A flat, signed repository, laid out as NVIDIA's is."""
    packages = folder / "stable/deb/amd64"
    _package(packages, "nvidia-container-toolkit", partial(assemble.add_toolkit, no_cgroups=False))
    index = _index(packages)
    date = format_datetime(datetime.now(UTC) - timedelta(hours=1), usegmt=True)
    digest = f"{hashlib.sha256(index).hexdigest()} {len(index)} Packages"
    (packages / "Release").write_text(f"Date: {date}\nSHA256:\n {digest}\n")
    with tempfile.TemporaryDirectory() as home:
        gpg = ("gpg", "--homedir", home, "--batch", "--passphrase", "")
        try:
            run(*gpg, "--quick-generate-key", "The lab", "ed25519", "sign", "never")
            run(*gpg, "--output", packages / "InRelease", "--clearsign", packages / "Release")
            run(*gpg, "--output", folder / "gpgkey", "--armor", "--export")
        finally:
            run("gpgconf", "--homedir", home, "--kill", "gpg-agent")


def _package(folder: Path, name: str, fill: Callable[[Path], object], needs: str = "dpkg") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        (root / "DEBIAN").mkdir(parents=True)
        (root / "DEBIAN/control").write_text(
            f"Package: {name.lower().replace('_', '-')}\nVersion: 1.0\nArchitecture: all\n"
            f"Depends: {needs}\nMaintainer: The lab\nDescription: A stand-in\n"
        )
        fill(root)
        run("dpkg-deb", "--build", root, folder / f"{name}.deb")


def _index(folder: Path) -> bytes:
    stanzas = (
        f"{run('dpkg-deb', '--field', deb)}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\n"
        f"SHA256: {_sha256(deb)}\n\n"
        for deb in sorted(folder.glob("*.deb"))
    )
    (folder / "Packages").write_text("".join(stanzas))
    return (folder / "Packages").read_bytes()


def _registry(folder: Path, guest: Path) -> None:
    """One image, in the storage of Docker's registry. The template's Docker has that as its mirror."""
    storage = folder / "docker/registry/v2"
    repository = storage / "repositories/library/llama-lab"
    folder.mkdir()
    image.write_tar(folder / "blob", guest, downloads.llama_cpp())

    def link(place: str, digest: object) -> None:
        (repository / place).mkdir(parents=True)
        (repository / place / "link").write_text(str(digest))

    def keep_blob(kind: str, place: str = "_layers") -> dict[str, object]:
        name, size = _sha256(folder / "blob"), (folder / "blob").stat().st_size
        (blob := storage / "blobs/sha256" / name[:2] / name).mkdir(parents=True)
        (folder / "blob").rename(blob / "data")
        link(f"{place}/sha256/{name}", digest := f"sha256:{name}")
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": size}

    layer = keep_blob("layer.v1.tar")
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": [image.ENTRYPOINT]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    (folder / "blob").write_text(json.dumps(config))
    manifest = {"schemaVersion": 2, "config": keep_blob("config.v1+json"), "layers": [layer]}
    (folder / "blob").write_text(json.dumps(manifest))
    digest = keep_blob("manifest.v1+json", "_manifests/revisions")["digest"]
    link(f"_manifests/tags/b{downloads.LLAMA_BUILD}/current", digest)


def _template(target: Path, debian: Path) -> None:
    """Like Proxmox's, it has Python, but no Docker and nothing of NVIDIA's."""
    target.parent.mkdir()
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        root = Path(scratch, "root")
        assemble.unpack(debian, root, "guest")
        use_for_apt(root)
        (root / "srv/hub").symlink_to("mirror/hub")
        (root / "srv/registry").symlink_to("mirror/registry")
        shutil.copy(downloads.registry(), root / "usr/local/bin")
        (root / "etc/docker").mkdir()
        (root / "etc/docker/daemon.json").write_text(
            '{"registry-mirrors": ["http://127.0.0.1:5000"]}\n'
        )
        run("tar", "--create", "--numeric-owner", "--file", target, "--directory", root, ".")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
