"""A render node's number depends on which driver loads first, so a boot can give it to another card."""

import re
from itertools import pairwise
from pathlib import Path

from ...check import CheckResult
from ...state import releases
from ...system.files import read_text
from .. import pci

ORDER = Path("/etc/modprobe.d/render-order.conf")


def is_fixed() -> CheckResult:
    """On the host: with several drivers, each must wait for the one before."""
    nodes = sorted(Path("/sys/class/drm").glob("renderD*"))
    drivers = dict.fromkeys(filter(None, (pci.describe(it / "device").bound_to for it in nodes)))
    settings = "\n".join(read_text(file) or "" for file in ORDER.parent.glob("*.conf"))
    missing = [
        f"softdep {later} pre: {first}"
        for first, later in pairwise(drivers)
        if not re.search(rf"(?m)^softdep +{later} +pre:.*\b{first}\b", settings)
    ]
    if not missing:
        return CheckResult("no other driver can take its render node")
    lines = " ".join(f"'{line}'" for line in missing)
    fix = f"Run `printf '%s\\n' {lines} >> {ORDER} && update-initramfs -u`."
    detail = f"{' and '.join(drivers)} load together, so their render nodes can swap at a boot"
    return CheckResult(detail, fix, severity="advice", where="host")


def is_same(cards: list[pci.PciDevice]) -> CheckResult:
    """In the node: its device files lead to the cards on which the release was verified."""
    release, now = releases.current(), ", ".join(card.address for card in cards)
    if not release or ", ".join(release.cards) in ("", now):
        return CheckResult(now)
    detail = f"the release was verified on {', '.join(release.cards)}, but the node now has {now}"
    fix = (
        "Unless you moved the card, look up its render node in the host's /dev/dri/by-path. "
        "Put that in llama_gpu_devices, and run deploy."
    )
    return CheckResult(detail, fix, severity="advice")
