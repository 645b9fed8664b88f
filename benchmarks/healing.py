"""How long the watchdog takes to heal each fault, and garbage under each kind of traffic."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event

from benchmarks.harness import INVENTORY, chat, deploy_afresh, inv, on_defaults
from lab import control, machine

QUESTION = "What is the capital of Italy?"
ESSAY = "Write a very long essay on the history of bread."
METRICS = "/var/lib/prometheus/node-exporter/llamaops.prom"  # written as each pass ends
TIMEOUT = 600  # seconds

# The number of clients, the request that each repeats, and the seconds between two requests.
Traffic = tuple[int, Callable[[], object], float]
ONE_CLIENT: Traffic = (1, partial(chat, QUESTION, 16, timeout=20), 2)
BUSY: dict[str, Traffic] = {
    "two clients, 8 tokens each": (2, partial(chat, QUESTION, 8), 0),
    "hangs up after 3 s, retries": (1, partial(chat, ESSAY, -1, timeout=3), 20),
    "six clients, 200 tokens each": (6, partial(chat, ESSAY, 200, timeout=300), 0),
}


def server_start() -> str:
    return machine.ssh("lxc1004", "docker inspect --format {{.State.StartedAt}} llama-server")


@contextmanager
def clients(count: int, request: Callable[[], object], pause: float) -> Iterator[None]:
    def loop() -> None:
        deadline = time.monotonic() + TIMEOUT
        while not done.is_set() and time.monotonic() < deadline:
            request()
            done.wait(max(pause, 0.05))

    done = Event()
    with ThreadPoolExecutor(count) as pool:
        for _ in range(count):
            pool.submit(loop)
        try:
            yield
        finally:
            done.set()


def time_to_heal(fault: str, traffic: Traffic) -> float:
    """From the fault to a right answer of a new server. The fault comes just after a pass."""
    machine.ssh(
        "lxc1004",
        f"rm -f {METRICS}; timeout 200 sh -c 'until [ -e {METRICS} ]; do sleep 0.1; done'",
    )
    broken = server_start()
    control.fault(fault)
    started = time.monotonic()
    with clients(*traffic):
        while server_start() == broken and time.monotonic() - started < TIMEOUT:
            time.sleep(1)
    while time.monotonic() - started < TIMEOUT:
        if "Rome" in (chat(QUESTION, 16, timeout=20) or ""):
            return time.monotonic() - started
        time.sleep(0.5)
    raise SystemExit(f"{fault} was not healed within {TIMEOUT} s")


def report(settings: str, inventory: Path, fault: str, traffic: str = "one client") -> None:
    inv("watchdog.resume", inventory=inventory)
    seconds = time_to_heal(fault, BUSY.get(traffic, ONE_CLIENT))
    print(f"{settings:15} {fault:13} {traffic:29} {seconds:4.0f} s", flush=True)


def main() -> None:
    for settings, after_traffic in (("defaults", None), ("sparing prompts", False)):
        with on_defaults(probe_after_traffic=after_traffic) as inventory:
            deploy_afresh(inventory)
            for traffic in ("one client", *BUSY):
                report(settings, inventory, "garbage", traffic)
            if after_traffic is None:
                report(settings, inventory, "wedge")
    deploy_afresh()
    for fault in ("slow", "cpu-fallback"):
        report("lab.yml", INVENTORY, fault)


if __name__ == "__main__":
    main()
