"""What clients notice of each kind of change, and of a bare Compose recreate."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks import clients
from benchmarks.harness import INVENTORY, chat, deploy_afresh, inv, watchdog_entries
from lab import control, layout, machine

BARE = "cd /opt/llama && docker compose up -d --force-recreate"


def failed_switch(inventory: Path) -> None:
    with suppress(subprocess.CalledProcessError):
        inv("switch-profile", "garbage", inventory=inventory)
        raise SystemExit("a model with NaN weights has passed the gate")


def restart_by_the_watchdog() -> None:
    def restarts() -> int:
        return sum(entry["action"] == "restart" for entry in watchdog_entries())

    before = restarts()
    control.fault("slow")
    machine.ssh("lxc1004", "systemctl start llama-gpu-watchdog.timer")
    for _ in range(90):
        time.sleep(10)
        if restarts() > before:
            machine.ssh("lxc1004", "systemctl stop llama-gpu-watchdog.timer")
            return
    raise SystemExit("the watchdog did not restart the slow server")


def recreate() -> None:
    machine.ssh("lxc1004", BARE)
    for _ in range(300):
        if chat("Hello", 1) is not None:
            return
        time.sleep(0.2)


def measure(name: str, change: Callable[[], object], retries: int) -> None:
    with clients.asking(retries) as users:
        change()
    # With no retries, a request on a kept-alive connection is lost when that connection is reset.
    counted = [it for it in users if retries or it.streams or not it.keeps_alive]
    outcomes = clients.total(counted)
    counts = ", ".join(f"{outcomes[it]} {it}" for it in ("right", "failed", "cut", "wrong"))
    gap = max(it.longest_gap for it in counted)
    print(f"{name:22} {retries} retries: {counts}; longest gap {gap:.1f} s", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(dir=layout.CHECKOUT, prefix=".downtime") as scratch:
        folder = Path(scratch)
        shutil.copytree(INVENTORY.parent, folder / "inventory")
        (folder / ".lab").symlink_to(layout.HOME)
        (folder / "inventory/profiles/garbage.env").write_text(
            f"MODEL={layout.NAN_MODEL}\nCTX=2048\n"
        )
        inventory = folder / "inventory" / INVENTORY.name
        deploy_afresh(inventory)
        machine.ssh(
            "lxc1004", "systemctl stop llama-gpu-watchdog.timer"
        )  # it would time itself too
        machine.ssh("lxc1004", "docker tag llama-lab:b9222 llama-lab:next")
        run = partial(inv, inventory=inventory)
        changes: dict[str, Callable[[], object]] = {
            "a switch": partial(run, "switch-profile", "lab-large"),
            "a failed switch": partial(failed_switch, inventory),
            "an upgrade": partial(run, "upgrade", "--image", "llama-lab:next"),
            "a rollback": partial(run, "rollback"),
            "a bare recreate": recreate,
        }
        for retries in (2, 0):
            for name, change in changes.items():
                measure(name, change, retries)
        measure("a watchdog restart", restart_by_the_watchdog, 2)


if __name__ == "__main__":
    main()
