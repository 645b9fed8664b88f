"""Building the pristine lab: driver, container and Docker present, and no stack."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import downloads, image, machine
from lab.assemble import assemble
from lab.cache import cached
from lab.layout import GUEST_ROOT, LIVE, RECIPE, SSH_KEY
from lab.shell import run
from lab.standins.guests import UNPRIVILEGED_OFFSET
from lab.standins.templates import shift_owners

LLAMA_BUILDS = ("9222", "8646")
HUB_REPOSITORY = "srv/hub/lab/SmolLM2-135M-Instruct-GGUF"
INGREDIENTS = ("files", "standins", "assemble.py", "build.py", "image.py")


def pristine() -> Path:
    """The host's root file system before the first deploy. Builds whatever is missing."""
    if not SSH_KEY.exists():
        run("ssh-keygen", "-t", "ed25519", "-N", "", "-C", "llamaops-lab", "-f", SSH_KEY)
    with ThreadPoolExecutor() as pool:
        system = pool.submit(downloads.debian)
        llamas = {build: downloads.llama_cpp(build) for build in LLAMA_BUILDS}
        model = downloads.chat_model(llamas[LLAMA_BUILDS[0]])
        debian = system.result()

    recipe: list[str | Path] = [RECIPE / name for name in INGREDIENTS]
    recipe += [debian.parent.name, model.parent.name, *(path.name for path in llamas.values())]
    recipe += [downloads.ollama().name, os.uname().release, SSH_KEY.with_suffix(".pub")]
    title = "assembling the Proxmox host, its guest and the server's image"
    return cached("machine", recipe, title, lambda target: _make(target, debian, llamas, model))


def _make(target: Path, debian: Path, llamas: dict[str, Path], model: Path) -> None:
    guest = LIVE / GUEST_ROOT
    machine.halt()
    shutil.rmtree(LIVE, ignore_errors=True)
    assemble(LIVE, debian)
    (guest / HUB_REPOSITORY).mkdir(parents=True)
    shutil.copy(model, guest / HUB_REPOSITORY)
    shutil.copy(model.with_name("output_norm.weight"), guest / "srv/hub")
    shutil.copytree(downloads.ollama(), guest / "opt/ollama", symlinks=True)
    refs = ["heads/master", *(f"tags/b{build}" for build in llamas)]
    listing = (f"{hashlib.sha1(ref.encode()).hexdigest()}\trefs/{ref}\n" for ref in refs)
    (guest / "srv/hub/git-refs").write_text("".join(listing))
    for build, llama in llamas.items():
        image.write_tar(guest / f"root/{build}.tar", guest, llama, model)
    shift_owners(guest, UNPRIVILEGED_OFFSET)

    machine.boot()
    try:
        for build in llamas:
            machine.ssh(
                "lxc1004",
                f"docker import --change 'ENTRYPOINT [\"{image.ENTRYPOINT}\"]' "
                f"{build}.tar llama-lab:b{build} && rm {build}.tar",
            )
        machine.ssh("lxc1004", f"docker tag llama-lab:b{LLAMA_BUILDS[0]} llama-lab:master")
    finally:
        machine.halt()
    target.rmdir()
    LIVE.rename(target)
