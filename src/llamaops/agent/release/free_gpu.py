"""Taking the old server off the GPU."""

from ..clock import polling
from ..gpu.base import IDLE_CARD_MIB
from ..gpu.kinds import gpu_of
from ..progress import report
from ..stack import server
from ..state.settings import NodeSettings

VRAM_TIMEOUT = 30  # seconds


def stop_and_free_gpu(node: NodeSettings) -> None:
    """Stop the server, and wait for its VRAM to fall: two models do not fit."""
    gpu, old, before = gpu_of(node), server.inspect(), _used(node)
    own = sum(gpu.memory_of(old.processes()).values()) if old and old.running else 0
    server.remove()
    if not old or not old.running:
        return
    # If the driver does not list processes, any clear drop in VRAM has to be enough.
    target = max(IDLE_CARD_MIB, before - own + IDLE_CARD_MIB if own else before - IDLE_CARD_MIB)
    for _ in polling(VRAM_TIMEOUT, 0.2):
        if (used := _used(node)) <= target:
            return
    holders = [
        f"process {pid} ({sum(mib.values())} MiB)" for pid, mib in gpu.memory_by_process().items()
    ]
    report(
        "note",
        f"{used} MiB of VRAM is still held, by {', '.join(holders) or 'another guest or the host'}",
    )


def _used(node: NodeSettings) -> int:
    card = gpu_of(node).read()
    return (card and card.used) or 0
