"""Faults that /health does not see."""

from signal import SIGKILL, SIGTERM

import pytest

from tests.sim.models import Model
from tests.sim.world import STATE

HEALED = [("restart", "ok")]
ENV = "/opt/llama/.env"
every_server = pytest.mark.parametrize("deployed", ["one model", "a router"], indirect=True)


@pytest.mark.parametrize(
    ("fault", "verdict", "evidence", "seconds"),
    [
        ("garbage", "garbage", "answers.json", 40),
        ("wedge", "wedged", "server.log", 200),
        ("slow", "slow", "slots.json", 120),
        ("cpu-fallback", "cpu-fallback", "nvidia-smi.txt", 40),
    ],
)
def test_a_fault_is_named_and_healed_with_one_restart(
    deployed, inv, fault, verdict, evidence, seconds
):
    deployed.node("systemctl", "restart", "llama-gpu-watchdog.timer")
    deployed.wait(15)  # halfway between two passes
    deployed.fault(fault)
    deployed.client("Hello", 2)
    assert deployed.wait_until(lambda: deployed.remedies) < seconds
    deployed.await_alert("ended")
    assert deployed.alerts == [("began", verdict), ("ended", "ok")]
    assert deployed.remedies == HEALED
    assert len(deployed.disk.read(f"{deployed.inbox.alerts[0]['evidence']}/{evidence}")) > 20
    incidents = [it["outcome"] for it in deployed.history if it["action"] == "incident"]
    assert incidents == [verdict, "ended"]
    assert f"{verdict}: " in deployed.node.systemd.output("llama-gpu-watchdog.service")
    assert inv.json("health")["verdict"] == "ok"


@pytest.mark.full
def test_garbage_on_a_server_that_nobody_uses_is_found_by_the_next_probe(deployed):
    deployed.fault("garbage")
    assert 1700 < deployed.wait_until(lambda: deployed.remedies) < 1900


@pytest.mark.full
def test_a_hang_of_a_build_that_still_shows_its_counters(deployed, inv):
    inv("upgrade", "--ref", "master")
    deployed.client(tokens=1000)
    deployed.wait(5)
    deployed.fault("wedge")
    deployed.await_alert("ended")
    assert (deployed.alerts[0], deployed.remedies) == (("began", "wedged"), HEALED)


@every_server
def test_after_a_crash_the_history_has_dockers_restart_alone(deployed):
    deployed.server.signal(SIGKILL)
    deployed.wait(300)
    _, entry = deployed.history
    assert (entry["who"], entry["action"]) == ("docker", "restart")
    assert "status 137" in entry["reason"]
    assert deployed.alerts == []


@every_server
def test_a_server_that_has_exited_is_started(deployed):
    deployed.server.signal(SIGTERM)  # it exits 0, so Docker leaves it
    deployed.await_alert("ended")
    assert (deployed.alerts[0], deployed.remedies) == (("began", "down"), HEALED)


@every_server
def test_a_restart_by_another_guard_is_named(deployed, inv):
    deployed.disk.write("/etc/cron.d/old", "*/2 * * * * root /root/old-guard.sh\n")
    deployed.disk.write("/root/old-guard.sh", "#!/bin/sh\ndocker restart llama-server\n")
    deployed.node("/root/old-guard.sh")
    deployed.wait(60)
    assert deployed.history[-1]["reason"] == "started by hand, or by /etc/cron.d/old"
    assert inv.json("watchdog.status")["other_guards"] == ["/etc/cron.d/old"]


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_restart_runs_the_verified_release_and_loses_no_edit(deployed, is_applied):
    deployed.disk.append(ENV, "CTX=512\n")
    if is_applied:
        deployed.in_the_stack("docker", "compose", "up", "-d")
        deployed.wait_until(lambda: deployed.context == 512)
    deployed.fault("cpu-fallback")
    deployed.await_alert("ended")
    assert deployed.context == 2048
    assert "CTX=512" in deployed.node("cat", f"{STATE}/backups{ENV}.*" if is_applied else ENV)


@pytest.mark.full
def test_a_fault_that_always_returns_spends_the_budget_and_alerts_once(deployed, inv):
    cure = deployed.at_each_start(lambda: deployed.fault("garbage"))
    deployed.fault("garbage")
    deployed.chat("Hello", 2)
    deployed.await_alert("gave-up")
    server = deployed.server
    deployed.client("Hello", 2, times=10, pause=60).wait()
    assert deployed.remedies == [("restart", "failed")] * 3
    assert deployed.alerts == [("began", "garbage"), ("gave-up", "garbage")]
    assert deployed.server is server
    assert inv.json("watchdog.status", code=1)["restarts_left"] == 0

    cure()
    inv("watchdog.resume")
    deployed.await_alert("ended")
    assert inv.json("watchdog.status")["restarts_left"] == 2
    deployed.cut_power()
    assert inv.json("watchdog.status")["restarts_left"] == 2


@pytest.mark.full
def test_the_budget_is_full_again_after_an_hour_with_no_fault(deployed, inv):
    def restarts_left_after(seconds):
        deployed.wait(seconds)
        return inv.json("watchdog.status", code=None)["restarts_left"]

    deployed.fault("cpu-fallback")
    assert restarts_left_after(3000) == 2
    deployed.fault("cpu-fallback")
    assert restarts_left_after(3500) == 1
    assert restarts_left_after(200) == 3


def test_a_server_that_dies_in_every_load_is_down(world):
    def kill_after_a_while(process):
        process.start_thread(lambda: world.wait(8) or process.signal(SIGKILL))

    world.deploy(model=Model(load_seconds=10), watchdog_restart_budget=0)
    world.node.docker.on_start.append(kill_after_a_while)
    world.fault("crash")
    world.await_alert("gave-up")
    assert world.alerts == [("gave-up", "down")]


def test_a_router_heals_on_a_full_disk(world, inv):
    world.deploy_a_router()
    world.disk.remove(f"{STATE}/reserve")
    world.disk.free = 0
    world.fault("cpu-fallback", "small")
    world.await_alert("ended")
    assert world.alerts == [("began", "cpu-fallback"), ("ended", "ok")]
    assert inv.json("watchdog.status")["models"]["small"]["restarts_left"] == 2


def test_it_heals_on_a_full_disk(deployed, inv):
    deployed.disk.remove(f"{STATE}/reserve")
    deployed.disk.free = 0
    deployed.fault("cpu-fallback")
    deployed.await_alert("ended")
    assert deployed.alerts == [("began", "cpu-fallback"), ("ended", "ok")]
    assert inv.json("watchdog.status")["restarts_left"] == 2


@pytest.mark.full
def test_only_the_last_ten_incidents_keep_their_evidence(world):
    world.deploy(watchdog_restart_budget=20)
    for _ in range(12):
        world.fault("cpu-fallback")
        world.wait(40)
    kept = world.disk.glob(f"{STATE}/incidents/*")
    assert [int(folder.rpartition("/")[2][:6]) for folder in kept] == list(range(3, 13))


class TestWhereAProbeCanCostACachedPrompt:
    @pytest.fixture
    def careful(self, world):
        world.deploy("CTX=32K", Model(is_hybrid=True))
        return world

    def test_answers_that_keep_ending_at_their_limit_bring_a_probe(self, careful):
        careful.fault("garbage")
        careful.client("Hello", 40, times=100)
        assert careful.wait_until(lambda: careful.remedies) < 120
        assert careful.remedies == HEALED

    def test_a_runaway_answer_brings_an_alert_and_then_a_probe(self, careful):
        careful.fault("garbage")
        client = careful.client("Hello")
        careful.await_alert("began")
        assert (careful.alerts, careful.remedies) == ([("began", "suspect")], [])
        client.stop()
        careful.await_alert("ended")
        assert careful.alerts == [("began", "suspect"), ("began", "garbage"), ("ended", "ok")]
        assert careful.remedies == HEALED

    def test_sustained_low_speed_does_too(self, careful):
        careful.fault("slow")
        careful.client(tokens=1000)
        careful.await_alert("ended")
        assert careful.alerts == [("began", "suspect"), ("began", "slow"), ("ended", "ok")]
        assert "tok/s" in careful.inbox.alerts[0]["reason"]
        assert careful.remedies == HEALED
