"""How the time grows: with the task list, with ten times the resources, and with twenty nodes.

The twenty are twenty names for the lab's guest, so their agents share its cores with the operator.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.harness import INV, INVENTORY, Command, deploy_afresh, inv, race
from lab import control, layout

ROUNDS, NODES = 5, 20
ROLE = """\
resources:
  - name: Notes
    loop: notes
    file: {path: "/srv/notes/{{ item }}", content: "Note {{ item }} of {{ inventory_hostname }}"}
"""
# Runs a command, and prints the most memory that it had.
MEASURED = (
    "import resource, subprocess, sys; code = subprocess.run(sys.argv[1:]).returncode;"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024, 'MB'); sys.exit(code)"
)


def tell(what: str, seconds: float, against: float, more: str = "") -> None:
    print(
        f"{what:44}{seconds:5.2f} s against {against:.2f} s: {seconds / against:.1f} x {more}",
        flush=True,
    )


def resources(folder: Path) -> None:
    def count(inventory: Path) -> int:
        return int(re.findall(r"0 changed, (\d+) ok", inv("deploy", inventory=inventory))[0])

    usual, document = count(INVENTORY), yaml.safe_load(INVENTORY.read_text())
    node = document["llama_nodes"]["hosts"]["lxc1004"]
    node |= {"llama_extra_roles": ["notes"], "notes": list(range(9 * usual))}
    (folder / "roles/notes").mkdir(parents=True)
    (folder / "roles/notes/tasks.yml").write_text(ROLE)
    (large := folder / "large.yml").write_text(yaml.safe_dump(document))
    inv("deploy", inventory=large)
    for delay in ("0", "30"):
        control.delay(delay)
        deploys = [Command([*INV, "deploy", "--inventory", it]) for it in (large, INVENTORY)]
        many, few = race(deploys, ROUNDS)
        tell(f"deploy, {count(large)} resources and {usual}, {delay} ms", many, few)


def nodes(folder: Path) -> None:
    document = yaml.safe_load(INVENTORY.read_text())
    node = document["llama_nodes"]["hosts"]["lxc1004"] | {"lxc_host": None}
    document["llama_nodes"]["hosts"] = {f"node{number}": dict(node) for number in range(NODES)}
    (inventory := folder / "fleet.yml").write_text(json.dumps(document))
    control.delay("30")
    for task in (["status"], ["deploy", "--check"]):
        argv = [sys.executable, "-c", MEASURED, *INV, *task, "--inventory", inventory, "--host"]
        fleet = Command([*argv, "all"])
        many, one = race([fleet, Command([*argv, "node0"])], ROUNDS)
        memory = re.findall(r"\d+ MB", fleet.output)[-1]
        tell(f"{' '.join(task)}, {NODES} nodes and 1, 30 ms", many, one, memory)


def main() -> None:
    starts = Command([*INV, "--list"]), Command([sys.executable, "-c", "import invoke"])
    listing, bare = race(starts, 20)
    tell("inv --list, and import invoke", listing, bare)
    deploy_afresh()
    with tempfile.TemporaryDirectory(dir=layout.CHECKOUT) as folder:  # so that ../.lab is found
        nodes(Path(folder))
        resources(Path(folder))
    control.delay("0")


if __name__ == "__main__":
    main()
