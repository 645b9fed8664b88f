"""A deploy that changes nothing: llamaops, pyinfra, Ansible and Ansible with Mitogen, in one run.

The peers manage the same files and units on the same two hosts, and each run must report no change.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import INV, INVENTORY, deploy_afresh, timed
from lab import control, layout, machine
from lab.cache import cached

PEERS = Path(__file__).with_name("peers")
STACK = (
    "/usr/local/sbin/llamaops-agent /etc/llamaops /opt/llama/secrets.env /opt/llama/compose.yaml "
    "/opt/llama/.env /opt/llama/configs"
)
ROUNDS = {"Ansible": 2, "Ansible with Mitogen": 3}  # the slow ones; 7 for the rest
Command = tuple[Sequence[str | Path], dict[str, str]]


def install_peers() -> Path:
    def make(target: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", target], check=True)
        pip = [f"{target}/bin/pip", "install", "--quiet", "--no-deps", "--requirement"]
        subprocess.run([*pip, PEERS / "requirements.lock"], check=True)

    return cached("peers", [PEERS / "requirements.lock"], "installing the peers", make)


def commands(peers: Path, scratch: Path) -> dict[str, tuple[Command, Command]]:
    """For each tool, its deploy and its check."""
    data = {"templates": str(layout.CHECKOUT / "templates"), "rendered": str(scratch / "rendered")}
    ssh = f"-F {shlex.quote(str(layout.SSH_CONFIG))} -o ControlMaster=auto -o ControlPersist=60s"
    plain = {
        "ANSIBLE_HOME": str(scratch),
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(scratch),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_SSH_ARGS": ssh,
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
    }
    mitogen = plain | {
        "ANSIBLE_STRATEGY": "mitogen_linear",
        "ANSIBLE_STRATEGY_PLUGINS": str(
            next(peers.glob("lib/*/*/ansible_mitogen/plugins/strategy"))
        ),
    }
    module = [f"{peers}/bin/python", "-m"]  # the scripts name the folder that it was made in
    playbook = [*module, "ansible", "playbook", "--inventory=pve,lxc1004", f"{PEERS}/playbook.yml"]
    ansible = [*playbook, *(f"--extra-vars={key}={value!r}" for key, value in data.items())]
    data["ssh_config_file"] = str(layout.SSH_CONFIG)
    settings = (f"--data={key}={value}" for key, value in data.items())
    pyinfra = [*module, "pyinfra", *settings, "pve,lxc1004", f"{PEERS}/deploy.py"]
    ours = [*INV, "deploy", "--inventory", INVENTORY]
    return {
        "llamaops": ((ours, {}), ([*ours, "--check"], {})),
        "pyinfra": (([*pyinfra, "--yes"], {}), ([*pyinfra, "--dry"], {})),
        "Ansible with Mitogen": ((ansible, mitogen), ([*ansible, "--check"], mitogen)),
        "Ansible": ((ansible, plain), ([*ansible, "--check"], plain)),
    }


def require_no_change(output: str) -> None:
    """By llamaops's closing line, Ansible's recap, or pyinfra's tables of changes and results."""
    changed = (
        r"^[1-9]\d* (changed|to change)|changed=[1-9]|Grand total +\d+ +[1-9]| \d \((pve|lxc1004)"
    )
    if re.search(changed, output, re.MULTILINE):
        raise SystemExit(f"this run did not find the hosts as it wants them:\n{output}")


def end_control_masters(scratch: Path) -> None:
    for socket in filter(Path.is_socket, scratch.iterdir()):
        subprocess.run(["ssh", "-F", "none", "-qS", socket, "-O", "exit", "lab"], check=False)


def race(peers: Path, scratch: Path) -> None:
    floor = timed(["ssh", "-F", layout.SSH_CONFIG, "lxc1004", "true"], 7)
    print(f"{'ssh HOST true':22}{floor:6.2f} s")
    ours: list[float] = []
    for name, both in commands(peers, scratch).items():
        seconds = [
            timed(argv, ROUNDS.get(name, 7), os.environ | env, require_no_change)
            for argv, env in both
        ]
        ours = ours or seconds
        cells = (f"{it:6.2f} s ({it / own:4.1f} x)" for it, own in zip(seconds, ours, strict=True))
        print(f"{name:22}{'   '.join(cells)}", flush=True)
    end_control_masters(scratch)  # a connection keeps the delay that it began with


def main() -> None:
    deploy_afresh()
    peers = install_peers()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "rendered").mkdir()
        stack = machine.ssh("lxc1004", f"tar --create {STACK} 2>/dev/null")
        subprocess.run(["tar", "-xC", scratch / "rendered"], input=stack.encode(), check=True)
        for delay in ("0", "30"):
            control.delay(delay)
            print(f"\n{f'{delay} ms of round trip':22}{'deploy':>8}{'check':>20}")
            race(peers, scratch)
    control.delay("0")


if __name__ == "__main__":
    main()
