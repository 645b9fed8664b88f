"""Choosing the kind of card: by its name, by a device file, or by what a machine has."""

import re
from collections.abc import Collection
from typing import Protocol

from ..state.settings import GpuName
from ..system.processes import Processes
from .device import Device
from .dri.kind import Amd, Intel
from .kind import Found, Gpu, Json
from .nvidia.kind import Nvidia

# A machine that has several kinds is taken for the first that has a separate card.
KINDS: dict[GpuName, type[Gpu]] = {kind.name: kind for kind in (Nvidia, Amd, Intel, Gpu)}
# How the names of the variables that a card's libraries read begin.
VARIABLES = ("CUDA_", "NVIDIA_", "HSA_", "HIP_", "ROCR_", "VK_", "RADV_", "ONEAPI_", "ZE_")


class HasGpu(Protocol):
    @property
    def gpu(self) -> GpuName: ...

    @property
    def devices(self) -> tuple[str, ...]: ...


def gpu_of(node: HasGpu) -> Gpu:
    return KINDS[node.gpu](node.devices)


def is_device_file(path: str) -> bool:
    return any(re.fullmatch(kind.device_form, path) for kind in KINDS.values())


def devices(paths: tuple[str, ...], *, on_this_host: bool = True) -> tuple[Device, ...]:
    def kind(path: str) -> type[Gpu]:
        return next((it for it in KINDS.values() if re.fullmatch(it.device_form, path)), Gpu)

    return tuple(kind(path)().device(path, on_this_host=on_this_host) for path in paths)


def on_this_machine(taken: Collection[str], only: str = "") -> Found:
    wanted = (kind for kind in KINDS.values() if only in ("", kind.name))
    found = (Found(kind.name, kind.on_this_machine(taken)) for kind in wanted)
    usable = (it for it in found if it.devices)
    return min(usable, key=lambda it: gpu_of(it).is_integrated(), default=Found())


def in_container(container: Json, server: Processes) -> Found:
    found = (Found(name, kind.in_container(container, server)) for name, kind in KINDS.items())
    return next((it for it in found if it.devices), Found())


def next_driver(gpu: GpuName) -> str | None:
    return KINDS[gpu]().next_driver()
