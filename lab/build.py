"""Building the pristine lab: driver, container and Docker present, and no stack."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import downloads, image, layout, machine
from lab.assemble import assemble
from lab.cache import cached, exclusively
from lab.downloads import LLAMA_BUILD, OLDER_LLAMA_BUILD
from lab.layout import GUEST_ROOT, LIVE, RECIPE, SSH_KEY
from lab.shell import run
from lab.standins.guests import UNPRIVILEGED_OFFSET
from lab.standins.templates import shift_owners

HUB_REPOSITORY = "srv/hub/lab/SmolLM2-135M-Instruct-GGUF"
INGREDIENTS = ("files", "standins", "assemble.py", "build.py", "image.py")


def pristine() -> Path:
    """The host's root file system before the first deploy. Builds whatever is missing."""
    with exclusively("key"):
        if not SSH_KEY.exists():
            run("ssh-keygen", "-t", "ed25519", "-N", "", "-C", "llamaops-lab", "-f", SSH_KEY)
    with ThreadPoolExecutor() as pool:
        system = pool.submit(downloads.debian)
        products = [downloads.llama_cpp(), downloads.chat_model().parent]
        products += [
            downloads.lookup_models(),
            downloads.encoder_models(),
            downloads.tools_model().parent,
        ]
        debian = system.result()
    recipe: list[str | Path] = [RECIPE / name for name in INGREDIENTS]
    recipe += [product.name for product in (debian.parent, *products)]
    recipe += [os.uname().release, SSH_KEY.with_suffix(".pub")]
    title = "assembling the Proxmox host, its guest and the server's image"
    return cached("machine", recipe, title, lambda target: _make(target, debian))


def _make(target: Path, debian: Path) -> None:
    guest = LIVE / GUEST_ROOT
    machine.halt()
    shutil.rmtree(LIVE, ignore_errors=True)
    assemble(LIVE, debian)
    _fill_hub(guest / "srv/hub")
    shift_owners(guest, UNPRIVILEGED_OFFSET)
    machine.boot()
    try:
        image.load(f"b{LLAMA_BUILD}", downloads.llama_cpp(), guest)
        machine.ssh("lxc1004", f"docker tag llama-lab:b{LLAMA_BUILD} llama-lab:master")
    finally:
        machine.halt()
    target.rmdir()
    LIVE.rename(target)


def _fill_hub(hub: Path) -> None:
    chat, lookup = downloads.chat_model(), downloads.lookup_models()
    encoders = downloads.encoder_models()
    for model, file in (
        (layout.CHAT_MODEL, chat),
        (layout.TOOLS_MODEL, downloads.tools_model()),
        (layout.EMBED_MODEL, encoders / downloads.EMBED_FILE),
        (layout.RERANK_MODEL, encoders / downloads.RERANK_FILE),
        (layout.LOOKUP_MODEL, lookup / "lookup-F32.gguf"),
        (layout.NAN_MODEL, lookup / "nan-F32.gguf"),
    ):
        repository = hub / model.partition(":")[0]
        repository.mkdir(parents=True)
        (repository / file.name).hardlink_to(file)
    for folder in (chat.parent, downloads.tools_model().parent, lookup, encoders):
        for norm in folder.glob("*_norm.weight"):
            shutil.copy(norm, hub)
    refs = ["heads/master", f"tags/b{LLAMA_BUILD}", f"tags/b{OLDER_LLAMA_BUILD}"]
    listing = (f"{hashlib.sha1(ref.encode()).hexdigest()}\trefs/{ref}\n" for ref in refs)
    (hub / "git-refs").write_text("".join(listing))
