"""A change that is interrupted at any step leaves the old or the new release, whole."""

import itertools
import re
from signal import SIGCONT, SIGINT, SIGKILL

import pytest

from tests.sim.world import STATE

CONTEXTS = {"small": 2048, "large": 8192}
ENV = "/opt/llama/.env"


def runner(world):
    return world.node.find("change")


def frozen_switch(world, is_the_step):
    """Start a switch to the other profile, and freeze its runner at a step, if it comes to it."""
    other = "large" if world.context == 2048 else "small"
    switch = world.inv.start("switch-profile", other)
    reached = world.node.freeze_at(lambda it, step: it is runner(world) and is_the_step(step))
    switch.on_exit.append(reached.notify)
    reached.wait()
    return switch


def step_number(number):
    """A kill can leave a temporary file. The preflight's link to one is not counted."""
    steps = itertools.count()
    return lambda step: not re.match(r"link .*\.tmp\.", step) and next(steps) == number


def at_the_gate(world):
    switch = frozen_switch(world, lambda step: step == "rename to /run/llamaops/started")
    assert switch.is_alive
    return switch


def is_changing(world):
    units = world.node.systemd.units.values()
    return any("change" in it.name and it.active != "inactive" for it in units)


def assert_whole(world):
    """Files, process and records agree on one release, and it answers. Returns its profile."""
    world.wait_until(lambda: not is_changing(world))
    world.wait_until(lambda: world.engine)
    assert not world.disk(f"{STATE}/pending.json").exists()
    status = world.inv.json("status", code=None)
    assert status["differences"] == {}
    assert world.context == CONTEXTS[status["profile"]]
    record = world.node("cat", f"{STATE}/releases/{status['release']}.json*")
    assert f"PROFILE={status['profile']}" in record
    assert (
        "Paris" in world.chat("What is the capital of France?")["choices"][0]["message"]["content"]
    )
    assert len(world.node.docker.containers) == 1
    return status["profile"]


@pytest.mark.full
@pytest.mark.parametrize("victim", ["operator", "runner", "guest"])
def test_a_kill_before_each_command_and_each_write(deployed, inv, victim):
    """Each switch is killed one step later than the last, until one comes to its end."""
    inv("switch-profile", "large")
    for name in ("small", "large") * 3:  # so that each later switch also drops the oldest release
        inv("switch-profile", name)
    went_through = []
    for number in range(200):
        before, switch = deployed.context, frozen_switch(deployed, step_number(number))
        if not switch.is_alive:
            switch.result(0)
            break
        if victim == "operator":
            switch.signal(SIGKILL)
            runner(deployed).signal(SIGCONT)
        elif victim == "runner":
            runner(deployed).signal(SIGKILL)
        else:
            deployed.cut_power()
        code = switch.wait()
        went_through.append(CONTEXTS[assert_whole(deployed)] != before)
        deployed.wait_until(lambda: not deployed.node.rules, 60)
        assert deployed.chat("Hello", 1, timeout=5)
        if victim == "runner":
            assert code in ((0,) if went_through[-1] else (2, 3))

    assert len(went_through) > 30
    assert went_through == sorted(went_through), "there is one step that commits"
    assert set(went_through) == ({True} if victim == "operator" else {False, True})
    assert inv.json("validate-reboot")["verdict"] == "ok"
    assert inv.json("deploy", "--check")["changed"] == 0
    assert deployed.alerts == []


@pytest.mark.parametrize("damaged", ["releases/*.json", "releases/2.json*"])
def test_truncated_state(deployed, inv, damaged):
    inv("switch-profile", "large")
    at_the_gate(deployed)
    for pattern in (damaged, "pending.json", "history.jsonl"):
        for path in deployed.disk.glob(f"{STATE}/{pattern}"):
            deployed.disk.write(path, deployed.disk.read(path)[:40])
    deployed.cut_power()
    assert assert_whole(deployed) == ("large" if damaged == "releases/*.json" else "small")
    assert inv.json("history")["history"][-1]["outcome"] == "interrupted"


def test_ctrl_c_detaches_a_second_change_is_refused_and_attach_rejoins(deployed, inv):
    switch = at_the_gate(deployed)
    switch.signal(SIGINT)
    assert "detached; the change continues" in switch.result(1).err
    for words in (["switch-profile", "small"], ["deploy"], ["stop"]):
        assert "locked by switch-profile large" in inv(*words, code=2).err

    runner(deployed).signal(SIGCONT)
    said = inv("attach").out
    assert "starting" in said
    assert "verified" in said


def test_cancel_restores_the_old_release(deployed, inv):
    switch = inv.start("switch-profile", "large")
    switch.await_line("starting")
    assert "the old release answers" in inv("cancel").out
    switch.result(3)
    assert assert_whole(deployed) == "small"
    assert "no change is running" in inv("cancel").out


def test_an_edit_made_during_the_preflight_stops_the_change(deployed):
    server = deployed.server
    switch = frozen_switch(deployed, lambda step: step.endswith("/compose.yaml"))
    deployed.disk.append(ENV, "POLL=1\n")
    runner(deployed).signal(SIGCONT)
    assert "+ POLL=1" in switch.result(2).err
    assert deployed.server is server


def test_of_two_switches_at_once_one_runs(deployed, inv):
    switches = {name: inv.start("switch-profile", name) for name in CONTEXTS}
    winner, loser = sorted(switches, key=lambda name: switches[name].wait())
    switches[winner].result(0)
    assert f"locked by switch-profile {winner} by " in switches[loser].result(2).err


def test_rollback_works_on_a_full_disk(deployed, inv):
    inv("switch-profile", "large")
    deployed.disk.free = 0
    inv("rollback")
    assert assert_whole(deployed) == "small"
