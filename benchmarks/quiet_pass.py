"""What one pass of the watchdog costs when it has nothing to do, with the programs that it runs."""

import json
import shlex
import statistics

from benchmarks.harness import deploy_afresh, on_defaults
from lab import machine

ROUNDS = 20
# Runs on the node. Sampling memory costs CPU, so each figure has a pass of its own.
METER = """
import json, os, re, subprocess

def resident(pid):
    try:
        tasks = os.listdir(f"/proc/{pid}/task")
        children = [c for t in tasks for c in open(f"/proc/{pid}/task/{t}/children").read().split()]
        own = int(re.search(r"Pss: +(\\d+)", open(f"/proc/{pid}/smaps_rollup").read())[1])
    except (OSError, TypeError):
        return 0
    return own + sum(map(resident, children))

usage = os.wait4(subprocess.Popen(["llamaops-agent", "watchdog"]).pid, 0)[2]
second, peak = subprocess.Popen(["llamaops-agent", "watchdog"]), 0
while second.poll() is None:
    peak = max(peak, resident(second.pid))
print(json.dumps([usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, peak * 1024]))
"""


def main() -> None:
    with on_defaults() as inventory:
        deploy_afresh(inventory)
    machine.ssh("lxc1004", "systemctl stop llama-gpu-watchdog.timer; llamaops-agent watchdog")
    runs = [
        json.loads(machine.ssh("lxc1004", f"python3 -c {shlex.quote(METER)}"))
        for _ in range(ROUNDS)
    ]
    seconds, largest, together = zip(*runs, strict=True)
    print(f"CPU: median {statistics.median(seconds):.3f} s, most {max(seconds):.3f} s")
    print(f"memory of the largest process (RSS): {max(largest) / 1e6:.1f} MB")
    print(f"memory of all its processes at once (PSS): {max(together) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
