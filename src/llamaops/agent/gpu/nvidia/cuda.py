"""Choosing a CUDA version for a build, and what such a build cannot do. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ...errors import refusal

_CACHES_WITH_KERNELS = ("f32", "f16", "bf16", "q8_0", "q4_0")  # without GGML_CUDA_FA_ALL_QUANTS


@dataclass(frozen=True)
class Toolkit:
    version: str  # as nvidia/cuda tags it
    driver: int  # the oldest driver branch that runs it
    cards: tuple[int, ...]  # the compute capabilities that it compiles for, times ten


_TO_HOPPER = (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90)
# In order of preference. CUDA 13 is left out, since it dropped the cards before Turing.
TOOLKITS = (
    Toolkit("12.4.1", 550, _TO_HOPPER),
    Toolkit("12.2.2", 535, _TO_HOPPER),
    Toolkit("12.0.1", 525, _TO_HOPPER),
    Toolkit("12.8.1", 570, (*_TO_HOPPER, 100, 101, 120)),
    Toolkit("12.9.1", 575, (*_TO_HOPPER, 100, 101, 103, 120, 121)),
)


def cuda_version(architectures: list[int], driver: str) -> str:
    branch = int(driver.partition(".")[0])
    suited = [toolkit for toolkit in TOOLKITS if set(architectures) <= set(toolkit.cards)]
    cards = " and ".join(f"{architecture / 10:.1f}" for architecture in architectures)
    if not suited:
        hint = "Name one in llama_cuda_version, or use a published image."
        raise refusal("", f"no known CUDA version builds for compute capability {cards}", hint)
    for toolkit in suited:
        if toolkit.driver <= branch:
            return toolkit.version
    needed = min(toolkit.driver for toolkit in suited)
    cause = f"driver {driver} is too old to build for compute capability {cards}"
    raise refusal("", cause, f"Install driver {needed} or later.")


def code_for(architectures: list[int], names: list[str]) -> dict[str, str]:
    """Choose the code to compile. For Turing cards with no tensor cores, llama.cpp advises Pascal's."""
    if all(re.search("GeForce (GTX 16|MX[45]50)", name) for name in names):
        return {"CUDA_ARCHITECTURES": "61-virtual;80-virtual", "CUDA_FORCE_MMQ": "ON"}
    return {"CUDA_ARCHITECTURES": ";".join(map(str, architectures))}


def cache_warning(values: Mapping[str, str]) -> str:
    """Warn of KV cache types for which a usual build has no flash attention kernel."""
    key, value = (values.get(f"CACHE_TYPE_{part}") or "f16" for part in "KV")
    if values.get("FLASHATTN") == "off" or (key == value and key in _CACHES_WITH_KERNELS):
        return ""
    return (
        f"most CUDA builds have no flash attention for a {key} key cache with a {value} value cache, "
        "so long prompts can be very slow. Use f16, q8_0 or q4_0 for both."
    )
