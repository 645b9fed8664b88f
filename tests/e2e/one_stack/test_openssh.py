"""OpenSSH's own client as the transport."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from lab import layout
from tests.e2e.one_stack.test_ssh import CHECK, configure


@pytest.fixture
def masters(operator, monkeypatch):
    """A function that lists the process IDs of the waiting masters."""

    def control(verb):
        sockets = sorted(Path(folder).iterdir())
        argvs = (["ssh", "-F", "none", "-S", it, "-O", verb, "lab"] for it in sockets)
        return [subprocess.run(it, capture_output=True, text=True).stderr for it in argvs]

    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        operator.node["ansible_connection"] = operator.proxmox["ansible_connection"] = "ssh"
        yield lambda: [int(it.partition("pid=")[2].strip(")\r\n")) for it in control("check")]
        control("exit")


def test_a_master_is_shared_replaced_when_it_dies_or_hangs_and_dropped_at_a_reboot(
    serving, operator, masters
):
    assert operator.json("deploy")["changed"] == 0
    first = masters()
    assert (operator.json("health")["verdict"], masters(), len(first)) == ("ok", first, 2)

    os.kill(first[0], signal.SIGKILL)
    operator(*CHECK)
    os.kill(stuck := masters()[0], signal.SIGSTOP)
    try:
        operator(*CHECK)
    finally:
        os.kill(stuck, signal.SIGKILL)
    second = masters()
    assert operator.json("validate-reboot", "--reboot", "guest", "--yes")["verdict"] == "ok"
    assert len(set(masters()) - set(second)) == 1


def test_a_dead_link_is_noticed(serving, operator, masters):
    with operator.start("logs", "--follow") as logs:
        logs.stdout.readline()
        frozen = serving.node("ps -o ppid= -p $(pgrep -nf '^python3 -IS -B -c')").strip()
        serving.node(f"kill -STOP {frozen}")
        assert "the connection was lost" in logs.stdout.read()
    serving.node(f"kill -KILL {frozen}")
    assert logs.returncode == 5
    operator(*CHECK)


def test_host_keys_are_enforced_and_a_password_is_asked_for(serving, operator, masters):
    del operator.node["lxc_host"]
    known_hosts = configure(operator, "StrictHostKeyChecking no\nIdentityFile /nonexistent", "")
    assert "is unknown" in operator("deploy", "--yes", code=5).err
    assert (known_hosts.read_text(), masters()) == ("", [])

    serving.node.put("/etc/ssh/sshd_config.d/00-root.conf", "PermitRootLogin yes\n")
    serving.node("echo root:sesame | chpasswd; systemctl restart ssh")
    known_hosts.write_text(layout.KNOWN_HOSTS.read_text())
    assert "refuses the login" in operator(*CHECK, code=5).err
    known_hosts.write_text("")
    ran = operator.at_terminal(
        *CHECK, answers={"continue connecting": "yes", "password:": "sesame"}
    )
    assert (ran.code, "sesame" in ran.out) == (0, False), ran.out
    operator(*CHECK)
