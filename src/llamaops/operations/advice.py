"""What an operator can do about each verdict that is not healthy."""

from llamaops.agent.probe.verdict import VerdictName

NEXT_STEP: dict[VerdictName, str] = {
    "loading": "Wait for the load, and look again. A restart would begin it anew.",
    "stopped": "Run start.",
    "down": "Read `logs`, and run start.",
    "garbage": "Run restart --now.",
    "wedged": "Run restart --now.",
    "slow": "See what else uses the GPU or the CPU, and run restart.",
    "cpu-fallback": "Run restart. If that does not help, restart Docker.",
    "gpu-lost": "A restart of the server will not help. Run validate-reboot to find the layer.",
    "unauthorized": "Check the API key.",
    "unknown": "Look again, and read `logs`.",
}
