"""Choosing a CUDA version and a number of jobs for a build. Pure."""

from dataclasses import dataclass

from ...errors import refusal
from ...progress import size

JOB_MEMORY = 2 * 2**30  # nvcc can take this much for one of llama.cpp's kernel files


@dataclass(frozen=True)
class Toolkit:
    version: str  # as nvidia/cuda tags it
    driver: int  # the oldest driver branch that runs it
    newest_card: int  # compute capability, times ten


# In order of preference. CUDA 13 is left out: it dropped cards before Turing, and adds none here.
TOOLKITS = (
    Toolkit("12.4.0", 550, 90),
    Toolkit("12.2.2", 535, 90),
    Toolkit("12.0.1", 525, 90),
    Toolkit("12.8.1", 570, 120),
)
OLDEST_CARD = 50


def cuda_version(architectures: list[int], driver: str) -> str:
    branch = int(driver.partition(".")[0])
    suited = [toolkit for toolkit in TOOLKITS if max(architectures) <= toolkit.newest_card]
    cards = " and ".join(f"{architecture / 10:.1f}" for architecture in architectures)
    if not suited or min(architectures) < OLDEST_CARD:
        hint = "Name one in llama_cuda_version, or use a published image."
        raise refusal("", f"no known CUDA version builds for compute capability {cards}", hint)
    for toolkit in suited:
        if toolkit.driver <= branch:
            return toolkit.version
    needed = min(toolkit.driver for toolkit in suited)
    cause = f"driver {driver} is too old to build for compute capability {cards}"
    raise refusal("", cause, f"Install driver {needed} or later.")


def jobs(spare_memory: int, cores: int) -> int:
    """Choose the number of compiler jobs.

    If memory ran out, the kernel would kill the old server first.
    """
    if spare_memory < JOB_MEMORY:
        cause = (
            f"a build needs {size(JOB_MEMORY)} of spare memory, and there is {size(spare_memory)}"
        )
        raise refusal("", cause, "Stop the server first, or use a published image.")
    return min(cores, spare_memory // JOB_MEMORY)
