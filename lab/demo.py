"""The demo: the main path, typed for the user."""

import os
import subprocess
import sys
import time

from lab import control, layout
from lab.shell import LabError

NEXT = f"""
The lab is still up. Try:

  ./inv deploy --check          nothing to change
  ./inv lab.fault garbage       spoil the model; /health goes on saying OK
  ./inv health                  the verdict that /health cannot give
  ./inv history                 who changed what; see also status and rollback
  ssh -F .lab/ssh_config lxc1004
  curl http://127.0.0.1:{layout.SERVER_PORT}/v1/models
  ./inv lab.down                when you are done
"""


def perform() -> None:
    started = time.monotonic()
    print("$ ./inv lab.reset", flush=True)
    control.reset()
    for words in (
        "deploy --host lxc1004",
        "switch-profile lab-large",
        "validate-reboot --reboot host --yes",
    ):
        _type(words)
    print(f"\nDone in {time.monotonic() - started:.0f} s.{NEXT}", end="")
    if (layout.CHECKOUT / "inventory/hosts.yml").exists():
        print("\nFirst, or they go to your own hosts: export LLAMAOPS_INVENTORY=inventory/lab.yml")


def _type(words: str) -> None:
    print(f"\n$ ./inv {words}", flush=True)
    # Named outright: the demo must never reach the hosts of an inventory/hosts.yml.
    environment = {**os.environ, "LLAMAOPS_INVENTORY": str(layout.CHECKOUT / "inventory/lab.yml")}
    argv = [sys.executable, "-m", "invoke", *words.split()]
    if status := subprocess.run(argv, cwd=layout.CHECKOUT, env=environment).returncode:
        raise LabError(f"./inv {words} exited {status}\n  The lab is still up, to look at.")
