"""What an operator can do about each verdict that is not healthy."""

import re

from ..verdict import Verdict, VerdictName

LOST_CARD = r"GPU is lost|requires reset|device handle|No devices|Unknown Error|ERR!"
_BY_VERDICT: dict[VerdictName, str] = {
    "loading": "Wait for the load, and look again. A restart would begin it anew.",
    "stopped": "Run start.",
    "down": "Read `logs`, and run start.",
    "garbage": "Run restart --now.",
    "wedged": "Run restart --now.",
    "slow": "See what else uses the GPU or the CPU, and run restart.",
    "cpu-fallback": "Run restart. If that does not help, restart Docker.",
    "gpu-lost": "See `dmesg` on the host.",
    "unauthorized": "Run restart to use the deployed API key, or deploy to change it.",
    "unknown": "Look again, and read `logs`.",
}
_BY_CARD_FAULT = {
    r"^/dev/nvidia|blocked by the operating system": (
        "Run deploy: it makes the device nodes, mends the passthrough, and asks to restart the guest."
    ),
    r"version mismatch|couldn't find libnvidia-ml": (
        "Run provision: it gives the node libraries of exactly the loaded module's version."
    ),
    LOST_CARD: (
        "Reboot the host. If the card stays away, power it off, and check the card's seat and supply."
    ),
    r"couldn't communicate": "Run deploy. If the module does not load, see `dkms status` on the host.",
}


def next_step(verdict: Verdict, *, ours: bool = True) -> str:
    """`ours` is false for an engine that llamaops only guards."""
    if verdict.name == "gpu-lost":
        fixes = (fix for sign, fix in _BY_CARD_FAULT.items() if re.search(sign, verdict.reason))
        fix = next(fixes, _BY_VERDICT["gpu-lost"])
        if not ours and fix.startswith("Run deploy"):
            fix = "Load the module and make the device nodes on the host, and restart the guest."
        elif not ours and fix.startswith("Run provision"):
            fix = "Install NVIDIA's libraries of exactly the loaded module's version."
        return f"A restart of the server will not help. {fix}"
    if not ours and verdict.name == "unauthorized":
        return "Give the engine and the inventory the same API key, and run deploy."
    if ours or verdict.name == "loading":
        return _BY_VERDICT.get(verdict.name, "")
    return "" if verdict.healthy else "Read the engine's own log, and restart it."
