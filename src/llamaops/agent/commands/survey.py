"""What `init` finds on a Proxmox host or a plain machine. Writes nothing."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ..gpu import kinds
from ..gpu.kind import Found
from ..proxmox import machines, pve, sizing, storage
from ..state import disk
from ..system import host

USUAL_NAME = "llama"


@dataclass(frozen=True)
class Survey:
    cards: Found
    vram_mib: int  # at least
    image_tag: str  # of an upstream image that saves a build, or empty
    cores: int
    free_mib: int
    free_disk_gib: int


@dataclass(frozen=True)
class Place:
    """A container ID, with the size of the container if there is one."""

    vmid: int
    exists: bool = False
    cores: int = 0  # 0 is no limit
    memory_mib: int = 0
    disk_gib: int = 0
    hostname: str = ""  # if it is the node by a name of its own


def of_this_machine(kind: str) -> Survey:
    """`kind` is the only kind of card to look for, or empty for the best."""
    taken = machines.taken_addresses()
    gpu = kinds.gpu_of(cards := kinds.on_this_machine(taken, kind))
    seen = host.memory()  # in a container, its total is the container's limit
    free = min(host.machine_memory() or seen["MemAvailable"], seen["MemTotal"])
    vram, tag = gpu.least_vram_mib(taken), gpu.suited_tag(taken)
    return Survey(
        cards, vram, tag, host.physical_cores(), free // 2**20, disk.free(Path("/opt")) // 2**30
    )


def place_for(wanted: int, hostname: str, *, insists: bool) -> Place:
    """Take the wanted ID if it is free or its container is named as a node, or else the next free one."""
    if config := pve.containers().get(str(wanted)):
        name = (config.option("hostname") or "").lower()
        if insists or name in (hostname.lower(), USUAL_NAME):
            sizes = (sizing.size_of(config, key) for key in ("cores", "memory", "disk"))
            cores, memory, disk_gib = (0 if it == float("inf") else int(it) for it in sizes)
            return Place(wanted, True, cores, memory, disk_gib, name if name == USUAL_NAME else "")
    used = {file.stem for file in Path("/etc/pve/nodes").glob("*/*/*.conf")}  # in the whole cluster
    return Place(wanted if insists else next(it for it in count(wanted) if str(it) not in used))


def free_disk_gib(name: str) -> int:
    return storage.active(storage.DISKS).get(name, 0) // 2**30
