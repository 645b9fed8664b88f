"""From a client's first spoiled request to its next good answer, with nobody but the watchdog."""

import time
from pathlib import Path

from benchmarks.harness import INVENTORY, chat, deploy_afresh, inv, on_defaults
from lab import control, machine

QUESTION = "What is the capital of Italy?"
METRICS = "/var/lib/prometheus/node-exporter/llamaops.prom"  # written as each pass ends
LONGEST = 600  # seconds


def server_start() -> str:
    return machine.ssh("lxc1004", "docker inspect --format {{.State.StartedAt}} llama-server")


def time_to_heal(fault: str) -> float:
    """The fault comes just after a pass, which is the worst moment."""
    machine.ssh(
        "lxc1004",
        f"rm -f {METRICS}; timeout 200 sh -c 'until [ -e {METRICS} ]; do sleep 0.1; done'",
    )
    spoiled = server_start()
    control.fault(fault)
    started = time.monotonic()
    while time.monotonic() - started < LONGEST:
        if "Rome" in (chat(QUESTION, 16, timeout=20) or "") and server_start() != spoiled:
            return time.monotonic() - started
        time.sleep(2)
    raise SystemExit(f"{fault} was not healed within {LONGEST} s")


def report(name: str, inventory: Path, faults: tuple[str, ...]) -> None:
    deploy_afresh(inventory)
    for fault in faults:
        inv("watchdog.resume", inventory=inventory)
        print(f"{name:9} {fault:13} {time_to_heal(fault):4.0f} s", flush=True)


def main() -> None:
    with on_defaults() as inventory:
        report("defaults", inventory, ("garbage", "wedge"))
    report("lab.yml", INVENTORY, ("garbage", "wedge", "slow", "cpu-fallback"))


if __name__ == "__main__":
    main()
