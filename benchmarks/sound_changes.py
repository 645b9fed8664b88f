"""Twenty sound changes in a row to one of the lab's profiles: how many are kept, and how long each takes.

Usage: python -m benchmarks.sound_changes lab-tools
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import yaml

from benchmarks.harness import INVENTORY, deploy_afresh, inv
from lab import layout

CHANGES = 20
# Each moves the model's probabilities a little, as another build does.
VALUES = {
    "CACHE_TYPE_K": ("f16", "q8_0"),
    "UBATCH": (512, 256, 128),
    "PARALLEL": (1, 2),
    "FLASHATTN": ("on", "off"),
}


def copy_of_the_lab(folder: Path, profile: str) -> Path:
    """Only the checks can refuse a change there: a CPU's speed is not steady enough for a floor."""
    shutil.copytree(INVENTORY.parent, folder / "inventory")
    (folder / ".lab").symlink_to(layout.HOME)
    inventory = yaml.safe_load(INVENTORY.read_text())
    inventory["all"]["vars"]["ansible_ssh_private_key_file"] = str(layout.SSH_KEY)
    host, node = inventory["proxmox"]["hosts"]["pve"], inventory["llama_nodes"]["hosts"]["lxc1004"]
    host["ansible_port"], node["ansible_port"] = layout.SSH_PORTS.values()
    node |= {"llama_profile": profile, "llama_floor_share": 0, "llama_stall_seconds": 120}
    node["watchdog_interval"] = 3600
    (path := folder / "inventory" / INVENTORY.name).write_text(yaml.safe_dump(inventory))
    return path


def main(profile: str, *more_lines: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        inventory = copy_of_the_lab(Path(scratch), profile)
        file = inventory.parent / f"profiles/{profile}.env"
        base = "\n".join([file.read_text(), "CTX=4096", "CACHE_TYPE_V=f16", *more_lines, ""])
        file.write_text(base)
        deploy_afresh(inventory)
        for values in list(product(*VALUES.values()))[:CHANGES]:
            lines = [f"{key}={value}" for key, value in zip(VALUES, values, strict=True)]
            file.write_text(base + "\n".join(lines))
            started = time.monotonic()
            try:
                checks = json.loads(inv("deploy", "--json", inventory=inventory))["checks"]
                others = [
                    f"{it['name']} {it['result']}" for it in checks if it["result"] != "passed"
                ]
                outcome = f"kept; {', '.join(others)}"
            except subprocess.CalledProcessError as error:
                outcome = f"REFUSED: {json.loads(error.stdout)['errors'][0]['cause']}"
            print(f"{' '.join(lines)}: {time.monotonic() - started:.0f} s, {outcome}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
