"""What `init` proposes for a host: a container's size, a first model and a build. Pure."""

from dataclasses import dataclass, field

from llamaops.agent.commands.survey import Survey
from llamaops.agent.gpu.kind import PUBLISHED_IMAGES
from llamaops.config import defaults
from llamaops.config.provisioning import DEFAULT_SIZES

MODEL_NAME = "assistant"  # it sorts before most names, so few of a router's other ids must change
HOSTS_GIB = 2  # of the free memory, which stay with the host
LEAST_GIB, LEAST_DISK_GIB = 2, 16


@dataclass(frozen=True)
class FirstModel:
    profile: str
    vram_mib: int = 0  # that it needs
    ram_mib: int = 0
    disk_gib: int = 0  # with room for the system, and for a build
    edits: dict[str, str] = field(default_factory=dict)


# The first that fits is taken. The last also runs on a small card, or with none.
MODELS = (
    FirstModel("qwen3.6-mtp", 6000, 24576, 48),
    FirstModel("qwen3.5-4b", 6000, 6144, 28),
    FirstModel("qwen3.5-2b", edits={"CTX": "16384"}),
)


def sizes(found: Survey, free_disk_gib: int) -> dict[str, int]:
    """Return the usual sizes of a new container, or as much of them as the host can spare."""
    spare = {
        "cores": found.cores,
        "memory": 1024 * max(found.free_mib // 1024 - HOSTS_GIB, LEAST_GIB),
        "disk": max(free_disk_gib * 9 // 10, LEAST_DISK_GIB),
    }
    keys = {"cores": "lxc_cores", "memory": "lxc_memory_mib", "disk": "lxc_disk_gib"}
    return {key: min(DEFAULT_SIZES[name], spare[name]) for name, key in keys.items()}


def first_model(vram_mib: int, ram_mib: int, disk_gib: int) -> FirstModel:
    in_memory = (it for it in MODELS if it.vram_mib <= vram_mib and it.ram_mib <= ram_mib)
    return next(it for it in in_memory if it.disk_gib <= disk_gib)


def build(image_tag: str = "") -> dict[str, str]:
    release = str(defaults.shipped("llama_ref"))
    image = f"{PUBLISHED_IMAGES}:{image_tag}-{release}"
    return {"llama_image": image} if image_tag else {"llama_ref": release}
