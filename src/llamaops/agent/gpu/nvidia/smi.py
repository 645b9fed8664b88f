"""Reading an NVIDIA card with nvidia-smi: whether it works, and whether the server is on it."""

import re
from dataclasses import replace
from pathlib import Path

from ...check import USABLE
from ...errors import refusal
from ...state.cards import CardMemory
from ...system.commands import ANY_STATUS, TIMED_OUT, CommandResult, run
from ...system.files import is_blocked, read_text
from ..base import Card, FaultKind
from .devices import UVM, device

CSV = "--format=csv,noheader,nounits"
_ADDRESS = r"0*(\w{4}:\w\w:\w\w\.\w)"  # it pads the PCI domain to eight digits
WORKING = (0, 14)  # nvidia-smi exits 14 for a corrupt infoROM, which CUDA does not use
# The bits of NVML's clocks event reasons that cut the clocks to a fraction.
SLOWDOWNS = {0x40: "it is too hot", 0x80: "its power brake is on", 0x08: "a hardware slowdown"}
# What nvidia-smi prints for each kind of fault.
FAULT_SIGNS: dict[FaultKind, str] = {
    "device files": "blocked by the operating system",
    "libraries": "version mismatch|couldn't find libnvidia-ml",
    "hardware": "GPU is lost|requires reset|device handle|No devices|Unknown Error|ERR!",
    "module": "couldn't communicate",
}


def read_card(devices: tuple[str, ...]) -> Card | None:
    """Read the card, or return None if nvidia-smi hangs.

    The device files are checked too: nvidia-smi works without the UVM ones, but CUDA does not.
    """
    for path in devices:
        if (state := device(path, None).state()) != USABLE:
            return Card(fault=f"{path} is {state}", fault_kind="device files")
    if is_blocked(UVM):
        fault = f"{UVM} is blocked: the guest's config does not allow its device number"
        return Card(fault=fault, fault_kind="device files")
    query = "--query-gpu=name,driver_version,memory.used,memory.total"
    ran = run("nvidia-smi", query, CSV, timeout=20, accept=ANY_STATUS)
    card = None if ran.status == TIMED_OUT else parse_card(ran)
    if card and "version mismatch" in ran.out + ran.err:
        versions = f"the module is {module_version()}, and the libraries are {library_version()}"
        return replace(card, fault=f"driver and library version mismatch: {versions}")
    if card and len(card.each) > 1:
        return _with_addresses(card)
    return card


def module_version() -> str | None:
    return (read_text(Path("/sys/module/nvidia/version")) or "").strip() or None


def library_version() -> str | None:
    """Return the libraries' full version. nvidia-smi shows only two parts, and the third must match too."""
    links = Path("/usr/lib/x86_64-linux-gnu").glob("libnvidia-ml.so.1")
    return next((link.resolve().name.partition(".so.")[2] for link in links if link.exists()), None)


def parse_card(ran: CommandResult) -> Card:
    """Parse nvidia-smi's CSV.

    It prints errors in place of the CSV, and text in brackets for a number.
    """
    lines = ran.out.strip().splitlines()
    rows = [line.rsplit(", ", 3) for line in lines if not line.startswith("WARNING")]
    broken = re.search(r"\[(GPU [^]]*|Unknown Error)\]|ERR!", ran.out)
    if ran.status not in WORKING or broken or not rows or any(len(row) != 4 for row in rows):
        errors = [line for line in lines if line.count(", ") < 3]  # the other cards may work
        said = broken[0] if broken else " ".join(errors[-2:] or ran.tail(2))
        kinds = (kind for kind, sign in FAULT_SIGNS.items() if re.search(sign, said))
        return Card(fault=f"nvidia-smi says: {said or 'nothing'}", fault_kind=next(kinds, "other"))
    warning = next((line for line in ran.tail(50) if line.startswith("WARNING")), "")
    each = [CardMemory("", name, _number(used), _number(total)) for name, _, used, total in rows]
    return Card.of(each, rows[0][1], warning)


def _with_addresses(card: Card) -> Card:
    said = run("nvidia-smi", "--query-gpu=pci.bus_id", CSV, timeout=20, accept=ANY_STATUS).out
    addresses = re.findall(rf"^{_ADDRESS}$", said.lower(), re.MULTILINE)
    if len(addresses) != len(card.each):
        return card
    pairs = zip(card.each, addresses, strict=True)
    return replace(card, each=tuple(replace(it, address=address) for it, address in pairs))


def utilization() -> int | None:
    """Return how busy the busiest card is, in per cent, or None if nvidia-smi does not say."""
    ran = run("nvidia-smi", "--query-gpu=utilization.gpu", CSV, timeout=20, accept=ANY_STATUS)
    return max(map(int, re.findall(r"^(\d+)$", ran.out, re.MULTILINE)), default=None)


def slowdown() -> str | None:
    """Say why the card has lowered its clocks, if it has."""
    query = "--query-gpu=clocks_throttle_reasons.active"
    said = run("nvidia-smi", query, CSV, timeout=20, accept=ANY_STATUS).out
    masks = [int(mask, 16) for mask in re.findall(r"^0x[0-9a-fA-F]+$", said, re.MULTILINE)]
    return next((why for bit, why in SLOWDOWNS.items() if any(it & bit for it in masks)), None)


def memory_by_process() -> dict[int, dict[str, int]]:
    query = "--query-compute-apps=pid,gpu_bus_id,used_memory"
    said = run("nvidia-smi", query, CSV, timeout=20, accept=ANY_STATUS).out.lower()
    found: dict[int, dict[str, int]] = {}
    for pid, address, mib in re.findall(rf"^(\d+), {_ADDRESS}, (\d+)$", said, re.MULTILINE):
        found.setdefault(int(pid), {})[address] = int(mib)
    return found


def build_target() -> tuple[list[int], str, list[str]]:
    """Return the cards' compute capabilities, times ten, the driver's version, and their names."""
    ran = run(
        "nvidia-smi", "--query-gpu=compute_cap,driver_version,name", CSV, timeout=20, accept=WORKING
    )
    if not (rows := re.findall(r"^(\d+)\.(\d), (\d+\.[\d.]+), (.*)$", ran.out, re.MULTILINE)):
        cause = "does not give the card's compute capability"
        raise refusal("nvidia-smi", cause, "Use a published image.", ran.tail())
    architectures = sorted({int(major + minor) for major, minor, _, _ in rows})
    return architectures, rows[0][2], [name for *_, name in rows]


def _number(cell: str) -> int | None:
    return int(cell) if cell.isdigit() else None
