"""A change that is interrupted at any step leaves the old or the new release, whole."""

import shlex
import signal
import subprocess

import pytest

from lab import layout, machine
from tests.support import eventually, inv, start_inv

# Runs on the node. It freezes the runner the moment that a step shows.
FREEZE = """
import glob, os, signal, subprocess, sys, time
def releases(): return set(glob.glob("/var/lib/llamaops/releases/*.json"))
def env(): return open("/opt/llama/.env").read()
def said(word): return any(word in open(path).read() for path in set(glob.glob(JOURNALS)) - journals)
JOURNALS = "/run/llamaops/changes/*.jsonl"
def trials(): return set(glob.glob("/run/llamaops/tmp*/compose.yaml"))
first_trials = trials()
journals, first_releases, first_env = set(glob.glob(JOURNALS)), releases(), env()
reached = {
    "preflight": lambda: trials() - first_trials,
    "stop": lambda: os.path.exists("/var/lib/llamaops/pending.json"),
    "start": lambda: env() != first_env,
    "gate": lambda: said("starting") and not time.sleep(1.5),
    "commit": lambda: releases() - first_releases,
}[sys.argv[1]]
print("watching", flush=True)
for _ in range(100_000):
    if reached():
        pid = int(open("/run/llamaops/change.lock").read().rpartition("pid ")[2][:-1])
        os.kill(pid, signal.SIGSTOP)
        sys.exit(print(pid))
    time.sleep(0.001)
sys.exit("that step never came")
"""
CONTEXTS = {"lab-small": 2048, "lab-large": 8192}


def frozen_switch(lab, step):
    """Start a switch to the other profile. Returns the operator's process, and the runner's ID."""
    other = "lab-large" if lab.context() == 2048 else "lab-small"
    argv = ["ssh", "-F", layout.SSH_CONFIG, "lxc1004", shlex.join(["python3", "-c", FREEZE, step])]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as freezer:
        freezer.stdout.readline()
        switch = start_inv("switch-profile", other)
        return switch, int(freezer.stdout.readline())


def assert_whole(lab):
    eventually(lambda: not lab.node("systemctl list-units --no-legend 'llamaops-change-*'"))
    result = inv("validate-reboot", "--json").json
    assert result["verdict"] == "ok"
    assert lab.context() == CONTEXTS[result["profile"]]
    assert inv("deploy", "--check", "--json").json["changed"] == 0
    return result["profile"]


@pytest.fixture(scope="module", autouse=True)
def _either_profile_may_be_left(lab):
    yield
    lab.spoil()


@pytest.mark.parametrize("step", ["preflight", "stop", "start", "gate", "commit"])
@pytest.mark.parametrize("victim", ["operator", "runner", "guest"])
def test_a_kill_at_each_step(deployed, victim, step):
    before = deployed.context()
    switch, runner = frozen_switch(deployed, step)
    with switch:
        if victim == "operator":
            switch.kill()
            deployed.node(f"kill -CONT {runner}")
        elif victim == "runner":
            deployed.node(f"kill -KILL {runner}")
            assert switch.wait(120) in {"preflight": [2], "commit": [0]}.get(step, [3])
        else:
            deployed.pve("pct stop 1004 && pct start 1004")
            switch.kill()
            machine.wait_for("lxc1004")
    is_new = CONTEXTS[assert_whole(deployed)] != before
    assert is_new == (victim == "operator" or step == "commit")


@pytest.mark.parametrize("files", ["*.json", "$(ls -v *.json | tail -1)*"])
def test_truncated_state(deployed, files):
    switch, _ = frozen_switch(deployed, "start")
    with switch:
        deployed.node(
            f"cd /var/lib/llamaops/releases; truncate -s 40 {files} ../pending.json ../history.jsonl"
        )
        deployed.pve("pct stop 1004 && pct start 1004")
        switch.kill()
    machine.wait_for("lxc1004")
    assert_whole(deployed)
    assert deployed.history()[-1]["outcome"] == "interrupted"


def test_ctrl_c_detaches_a_second_change_is_refused_and_attach_rejoins(deployed):
    switch, runner = frozen_switch(deployed, "gate")
    switch.send_signal(signal.SIGINT)
    assert "detached; the change goes on" in switch.communicate()[0]
    for words in (["switch-profile", "lab-small"], ["deploy"], ["stop"]):
        assert "locked by switch-profile lab-" in inv(*words, code=2).err
    deployed.node(f"kill -CONT {runner}")
    ran = inv("attach")
    assert "starting" in ran.out
    assert "verified" in ran.out


def test_cancel_restores_the_old_release(deployed):
    before = deployed.context()
    switch, runner = frozen_switch(deployed, "gate")
    with switch, start_inv("cancel") as cancel:
        cancel.stdout.readline()  # it has signalled, and replays the change so far
        deployed.node(f"kill -CONT {runner}")
        assert "the old release answers" in cancel.stdout.read()
        assert (cancel.wait(), switch.wait()) == (0, 3)
    assert deployed.context() == before
    assert "no change is running" in inv("cancel").out


def test_an_edit_made_during_the_preflight_stops_the_change(deployed):
    switch, runner = frozen_switch(deployed, "preflight")
    deployed.node(f"echo POLL=1 >> /opt/llama/.env; kill -CONT {runner}")
    assert "+ POLL=1" in switch.communicate()[0]
    assert switch.returncode == 2
    deployed.node("sed -i /^POLL=1/d /opt/llama/.env")


def test_of_two_switches_at_once_one_runs(deployed):
    switches = {name: start_inv("switch-profile", name) for name in CONTEXTS}
    said = {name: switch.communicate()[0] for name, switch in switches.items()}
    winner, loser = sorted(switches, key=lambda name: switches[name].returncode)
    assert (switches[winner].returncode, switches[loser].returncode) == (0, 2)
    assert f"locked by switch-profile {winner} by " in said[loser]


def test_rollback_works_on_a_full_disk(deployed):
    deployed.spoil()
    state, before = "/var/lib/llamaops", deployed.context()
    inv("switch-profile", "lab-large" if before == 2048 else "lab-small")
    deployed.node(
        f"cp -a {state} copy && mount -t tmpfs -o size=40m tmpfs {state} && cp -a copy/. {state}"
    )
    deployed.node(f"cat /dev/zero > {state}/filler", check=False)
    inv("rollback")
    assert deployed.context() == before
