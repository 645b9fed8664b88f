"""Other users of the CPU or the card, which slow a server in a way that no restart cures."""

from dataclasses import dataclass
from pathlib import Path

from ..system import clock
from ..system.processes import TICKS, Processes
from . import gpu

BUSY_CARD = 20  # per cent
# llama.cpp's threads wait for each other, so losing most of one core can cost most of the speed.
LOST_CORES = 0.7


@dataclass(frozen=True)
class Contention:
    """What others use while the server is idle."""

    cores: int
    threads: int  # that the server computes on
    cores_taken: float
    card_load: int | None  # per cent

    def explanation(self) -> str:
        if self.card_load and self.card_load >= BUSY_CARD:
            return f"something else keeps the card {self.card_load}% busy"
        if self.cores_taken - max(self.cores - self.threads, 0) >= LOST_CORES:
            return f"other processes use {self.cores_taken:.1f} of {self.cores} cores"
        return ""


def sample(server: Processes, threads: int | None, seconds: float = 2) -> Contention:
    cores, before = _cpu_time()
    own = server.cpu_seconds()
    clock.sleep(seconds)
    taken = _cpu_time()[1] - before - (server.cpu_seconds() - own)
    return Contention(cores, threads or cores, taken / seconds, gpu.load())


def _cpu_time() -> tuple[int, float]:
    """The node's cores, and the seconds that they have been busy or stolen."""
    total, *rest = Path("/proc/stat").read_text().splitlines()
    user, nice, system, _idle, _waiting, *interrupts_and_steal = map(int, total.split()[1:9])
    busy = user + nice + system + sum(interrupts_and_steal)
    return sum(line.startswith("cpu") for line in rest), busy / TICKS
