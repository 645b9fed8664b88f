"""A connection that is lost or stuck in the middle of a call."""

from signal import SIGSTOP

from tests.sim.scheduler import Signal


def test_a_change_goes_on_when_its_connection_goes_silent(deployed, inv):
    switch = inv.start("switch-profile", "large")
    switch.await_line("starting")
    deployed.node.ssh_connections[-1].go_silent()
    silent_since = deployed.now
    assert "the change continues on the node" in switch.result(5).err
    assert deployed.now - silent_since < 40
    assert inv.json("attach")["profile"] == "large"
    assert deployed.context == 8192


def test_a_connection_that_closes_during_a_look_says_to_run_it_again(deployed, inv):
    health = inv.start("health")
    deployed.wait_until(lambda: deployed.engine.is_busy)
    deployed.node.ssh_connections[-1].close()
    assert "the connection was lost" in health.result(5).err


def test_a_frozen_agent_is_a_lost_connection(deployed, inv):
    health = inv.start("health")
    deployed.wait_until(lambda: deployed.engine.is_busy)
    deployed.node.find("serve").signal(SIGSTOP)
    assert "the connection was lost" in health.result(5).err


def test_a_call_that_never_ends_is_given_up_though_its_agent_lives(deployed, inv):
    deployed.node("systemctl", "stop", "llama-gpu-watchdog.timer")
    deployed.node.freeze_at(lambda *_: Signal().wait())  # one thread hangs, as on a dead mount
    assert "check is stuck" in inv("health", code=5).err


def test_a_node_with_no_python_is_told_what_it_needs(world, inv):
    world.node.programs["python3"] = None
    assert "It needs Python 3.10 or later" in inv("deploy", code=5).err
