"""What an operator can do about each verdict that is not healthy."""

from llamaops.agent.probe.verdict import VerdictName

_RESTART = "Restart the server: `systemctl restart llama-compose` on the node."

NEXT_STEP: dict[VerdictName, str] = {
    "loading": "Wait for the load, and look again. A restart would begin it anew.",
    "stopped": "Start it: `systemctl restart llama-compose` on the node.",
    "down": "Read the server's log, and start it again.",
    "garbage": _RESTART,
    "wedged": _RESTART,
    "slow": f"See what else uses the GPU or the CPU. {_RESTART}",
    "cpu-fallback": f"{_RESTART} If that does not help, restart Docker.",
    "gpu-lost": "A restart of the server will not help. Run validate-reboot to find the layer.",
    "unauthorized": "Check the API key.",
    "unknown": "Look again, and read the server's log.",
}
