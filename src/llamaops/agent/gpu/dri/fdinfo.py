"""What the kernel counts for each process on a card, as its drm-usage-stats describes it."""

import re
from collections import Counter
from dataclasses import dataclass

from ... import clock
from ...system import processes
from ...system.processes import Processes

UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20}
SAMPLE_SECONDS = 0.25
# Drivers give the same memory under several of these names. The first that is there counts.
MEMORY_KEYS = ("drm-resident-", "drm-memory-", "drm-total-")
# The last three are in RAM. A suspended card's buffers are in `cpu` until they are next used.
REGIONS = re.compile(r"(vram|local)\d*|gtt|system\d*|cpu")


@dataclass(frozen=True)
class Client:
    card: str  # its PCI address
    fields: dict[str, str]

    @property
    def mib(self) -> int | None:
        """Return its memory on the card, and the RAM that the card maps for it."""
        for prefix in MEMORY_KEYS:
            regions = {key.removeprefix(prefix): it for key, it in self.fields.items()}
            if sizes := [_bytes(it) for name, it in regions.items() if REGIONS.fullmatch(name)]:
                return sum(sizes) // 2**20
        return None

    def counters(self, prefix: str) -> dict[str, int]:
        found = {key: it for key, it in self.fields.items() if key.startswith(prefix)}
        return {key.removeprefix(prefix): int(it.split()[0]) for key, it in found.items()}


def clients(of: Processes) -> list[Client]:
    """List each open context once, however many descriptors and processes share it."""
    accounts = (it for it in of.device_accounts("/dev/dri") if "drm-driver" in it)
    distinct = {(it.get("drm-pdev", ""), it.get("drm-client-id")): it for it in accounts}
    return [Client(card, fields) for (card, _), fields in distinct.items()]


def memory(of: Processes) -> dict[str, int]:
    """Return the MiB on each card. It is empty if the kernel counts none."""
    total = Counter[str]()
    for client in clients(of):
        if client.mib is not None:
            total[client.card] += client.mib
    return dict(total)


def load() -> int | None:
    """Return how busy this node's processes keep the busiest engine of a card, in per cent."""
    before = _engine_work()
    clock.sleep(SAMPLE_SECONDS if before else 0)
    shares = [
        (work - before[engine][0]) / (elapsed - before[engine][1])
        for engine, (work, elapsed) in _engine_work().items()
        if engine in before and elapsed > before[engine][1]
    ]
    return min(max(round(100 * max(shares)), 0), 100) if shares else None


def _engine_work() -> dict[tuple[str, str], tuple[float, float]]:
    """Return each engine's work and the time, both in nanoseconds or both in its cycles."""
    found: dict[tuple[str, str], tuple[float, float]] = {}
    now = clock.monotonic() * 1e9
    for client in clients(processes.everyone()):
        elapsed = client.counters("drm-total-cycles-")
        for name, work in client.counters("drm-cycles-" if elapsed else "drm-engine-").items():
            earlier = found.get((client.card, name), (0, 0))[0]
            found[client.card, name] = earlier + work, elapsed.get(name, now)
    return found


def _bytes(text: str) -> int:
    number, _, unit = text.partition(" ")
    return int(number) * UNITS.get(unit.strip(), 1)
