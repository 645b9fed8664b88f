"""How long clients go without an answer: a switch against a bare Compose recreate."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.harness import chat, deploy_afresh, inv
from lab import machine

ROUNDS = 6
BARE = "cd /opt/llama && docker compose up -d --force-recreate"


def outage(change: Callable[[], object]) -> float:
    """Seconds from a client's last answer before the change to its first one after."""
    last_answer, failed = time.monotonic(), False
    with ThreadPoolExecutor() as pool:
        changing = pool.submit(change)
        for _ in range(2000):
            if chat("Hello", 1) is None:
                failed = True
            elif failed:
                seconds = time.monotonic() - last_answer
                changing.result()
                return seconds
            else:
                last_answer = time.monotonic()
            time.sleep(0.05)
    raise SystemExit("the server never went away, or never came back")


def main() -> None:
    deploy_afresh()
    machine.ssh("lxc1004", "systemctl stop llama-gpu-watchdog.timer")  # it would time itself too
    switches, bare = [], []
    for turn in range(ROUNDS):
        switches.append(
            outage(partial(inv, "switch-profile", ("lab-large", "lab-small")[turn % 2]))
        )
        bare.append(outage(partial(machine.ssh, "lxc1004", BARE)))
    for name, seconds in (("switch-profile", switches), ("bare recreate", bare)):
        print(
            f"{name:15} median {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
        )


if __name__ == "__main__":
    main()
