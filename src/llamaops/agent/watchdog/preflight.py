"""Checking that the watchdog can watch another engine as the inventory describes it. Writes nothing."""

import shlex

from ..errors import refusal
from ..probe.checks import PASSIVE
from ..probe.probe import Probe
from ..servers.engine_apis import defaults
from ..servers.kinds import server_of
from ..state import releases, settings, store
from ..state.settings import NodeSettings
from ..system.systemd import UNITS

_HINTS = {
    "down": "Start it, or fix watchdog_engine_url.",
    "unauthorized": "Give its key with llama_api_key_env or llama_api_key_command.",
    "gpu-lost": "Fix the GPU, or set watchdog_check_gpu to false.",
    "cpu-fallback": "If that is intended, set watchdog_check_gpu to false.",
}
_OTHERWISE = "Fix watchdog_engine, its address or its models, or set watchdog_check_gpu to false."


def refuse_if_taken() -> None:
    store.load(settings.SETTINGS, NodeSettings)  # this refuses a node of a newer llamaops
    if release := releases.current():
        cause = f"llamaops serves {release.profile} here, and a node can have only one watchdog"
        raise refusal("", cause, "Remove watchdog_engine, or guard that engine from another node.")
    if not settings.SETTINGS.exists() and (units := sorted(UNITS.glob("llama-gpu-watchdog.*"))):
        cause = "there is a watchdog here that llamaops did not put there; it is untouched"
        raise refusal("", cause, "Stop it, and move these away.", map(str, units))


def refuse_if_misconfigured(node: NodeSettings, key: str) -> None:
    """Refuse a wrong address or a needless GPU check. The watchdog would restart a working engine."""
    server = server_of(node, key)
    for model in server.instances(PASSIVE):
        probe = Probe(model).examine(PASSIVE)
        verdict = probe.verdict
        if verdict.is_fault and not probe.is_undecided:
            hint = f"{_HINTS.get(verdict.name, _OTHERWISE)} --force installs the watchdog anyway."
            raise refusal("", f"the engine looks {verdict}", hint)
    if node.engine and (right := server.restart_command()) is not None:
        _refuse_another_restart(node.engine.restart, right)


def _refuse_another_restart(given: tuple[str, ...], right: tuple[str, ...]) -> None:
    """Refuse a plain systemctl or docker command that names something else than the server."""
    is_plain = len(given) == 3 and given[:2] == right[:2]
    is_default = given == defaults("llama-server")[1]
    if (is_plain or is_default) and (*given[:2], given[2].removesuffix(".service")) != right:
        hint = f"Set watchdog_restart_command to {shlex.join(right) or 'a command that does'}."
        raise refusal("", f"`{shlex.join(given)}` would not restart this server", hint)
