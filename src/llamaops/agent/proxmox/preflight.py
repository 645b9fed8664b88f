"""All that keeps `provision` from working on a Proxmox host, found at once. Writes nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import Problem
from ..gpu.kind import Found
from ..gpu.kinds import gpu_of
from ..progress import report, size
from ..system import host
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text
from ..system.versions import version_order
from . import creation, machines, network, pve, storage

# By major version: older ones refuse Debian 13's point releases, and the oldest lack devN.
MIN_PVE_CONTAINER = {5: "5.3.1", 6: "6.0.10"}
FREE_COMPONENTS = {"pve-no-subscription", "pvetest", "pve-test"}
FAULTY_PVE_CONTAINER = "6.0.19"  # it leaves a guest's root folder owned by nobody
KEYRING = Path("/usr/share/keyrings/proxmox-archive-keyring.gpg")


@dataclass(frozen=True)
class Wanted:
    """What `provision` is about to ask of the host."""

    cards: Found
    needs_packages: bool  # from Proxmox's own repository
    options: dict[str, str]  # to create the container with, or else to set
    more_memory: int  # bytes that its limit grows by
    insists_on_memory: bool  # the inventory sets the size
    template: str
    template_storage: str


def obstacles(wanted: Wanted) -> list[Problem]:
    is_new = "rootfs" in wanted.options
    outdated = list(_outdated(wanted.template)) if is_new else []
    return [
        *(_repository() if wanted.needs_packages or outdated else ()),
        *outdated,
        *(_storage(wanted) if is_new else ()),
        *(network.obstacles(wanted.options) if is_new else ()),
        *_memory(wanted),
        *machines.conflicts(gpu_of(wanted.cards)),
    ]


def proposals(usual: dict[str, str]) -> dict[str, str]:
    """Return the storages and the bridge for a new container, where the usual ones do not exist."""
    bridges = network.bridges()
    found = {
        "lxc_storage": storage.best(storage.DISKS, usual["lxc_storage"]),
        "lxc_template_storage": storage.best(storage.TEMPLATES, usual["lxc_template_storage"]),
        "lxc_bridge": None if usual["lxc_bridge"] in bridges else next(iter(bridges), None),
    }
    return {key: name for key, name in found.items() if name and name != usual[key]}


def _repository() -> Iterator[Problem]:
    listed = run(
        "apt-get", "indextargets", "--no-release-info", "--format=$(COMPONENT)", accept=ANY_STATUS
    )
    components = set(listed.out.split())
    if components & FREE_COMPONENTS or ("pve-enterprise" in components and _is_subscribed()):
        return
    release = re.search(r"VERSION_CODENAME=(\w+)", read_text(Path("/etc/os-release")) or "")
    options = f"[signed-by={KEYRING}] " if KEYRING.exists() else ""
    source = f"http://download.proxmox.com/debian/pve {release[1] if release else 'trixie'}"
    line = f"deb {options}{source} pve-no-subscription"
    commands = (f"echo '{line}' > /etc/apt/sources.list.d/pve-no-subscription.list", "apt update")
    hint = "Add the free one with those commands, or enter a subscription key."
    yield Problem("apt", "the host has no Proxmox repository that it may use", hint, commands)


def _is_subscribed() -> bool:
    """apt's login file is no sign: it stays when a key is removed."""
    return "status: active" in run("pvesubscription", "get", accept=ANY_STATUS).out.lower()


def _outdated(template: str) -> Iterator[Problem]:
    version = pve.package_versions().get("pve-container", "0")
    order = version_order(version)
    least = MIN_PVE_CONTAINER.get(max(order[0], min(MIN_PVE_CONTAINER)), "0")
    if order < version_order(least) and (template.startswith("debian-13") or order < [5, 1]):
        cause = f"pve-container {version} cannot create a Debian 13 container; that needs {least}"
        yield Problem("", cause, "Upgrade the host with that command.", ("apt full-upgrade",))
    elif version == FAULTY_PVE_CONTAINER:
        cause = f"pve-container {version} creates containers in which some packages do not install"
        yield Problem("", cause, "Upgrade the host with that command.", ("apt full-upgrade",))


def _storage(wanted: Wanted) -> Iterator[Problem]:
    name, _, gib = wanted.options["rootfs"].partition(":")
    yield from storage.obstacles("lxc_storage", name, storage.DISKS, int(gib) * 2**30)
    is_there = wanted.template_storage in storage.active(storage.TEMPLATES)
    has_template = is_there and creation.stored(wanted.template, wanted.template_storage)
    needed = 0 if has_template else storage.TEMPLATE_SIZE
    yield from storage.obstacles(
        "lxc_template_storage", wanted.template_storage, storage.TEMPLATES, needed
    )


def _memory(wanted: Wanted) -> Iterator[Problem]:
    """Proxmox accepts any limit, and the kernel may then kill a VM to make room."""
    free = host.machine_memory() or host.memory()["MemAvailable"]
    if wanted.more_memory <= free:
        return
    cause = f"the container may take {size(wanted.more_memory)} more, and the host has {size(free)} free"
    if wanted.insists_on_memory:
        yield Problem("lxc_memory_mib", cause, "Lower it, or stop other guests.", ("free -h",))
    else:
        report("warning", cause, ("deploy refuses a model that does not fit in what is free.",))
