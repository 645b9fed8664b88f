"""Working out the options that an existing container lacks. Nothing is ever reduced. Pure."""

import re

from .config import ContainerConfig

_GIB = {"M": 1 / 1024, "G": 1, "T": 1024}


def missing_options(config: ContainerConfig, least: dict[str, int], startup: str) -> dict[str, str]:
    """Return the options to set. `least` may hold cores, memory (MiB) and disk (GiB)."""
    wanted = {key: str(size) for key, size in least.items() if size > size_of(config, key)}
    features = dict(re.findall(r"(\w+)=([^,]*)", config.option("features") or ""))
    needed = dict.fromkeys(
        ("nesting", "keyctl") if config.is_on("unprivileged") else ("nesting",), "1"
    )
    if features | needed != features:
        wanted["features"] = ",".join(f"{name}={on}" for name, on in (features | needed).items())
    if not config.is_on("onboot"):
        wanted["onboot"] = "1"
    if startup and not config.option("startup"):
        wanted["startup"] = startup
    return wanted


def size_of(config: ContainerConfig, key: str) -> float:
    """Return a size. With no `cores` a container has them all, and a disk of size 0 or none is unlimited."""
    if key == "disk":
        size = re.search(r"size=(\d+(?:\.\d+)?)([MGT])", config.option("rootfs") or "")
        return (size and float(size[1]) * _GIB[size[2]]) or float("inf")
    value = config.option(key) or {"cores": "inf", "memory": "512"}[key]
    return float(value) if re.fullmatch(r"\d+|inf", value) else float("inf")
