"""The gate, baselines and floors."""

import pytest

from tests.sim.models import Model

ENV = "/opt/llama/.env"


def test_a_switch_is_served_and_a_later_deploy_keeps_it(deployed, inv):
    result = inv.json("switch-profile", "large")
    assert (result["verdict"], result["profile"], deployed.context) == ("ok", "large", 8192)
    server = deployed.server
    assert server.argv[1:] == inv.json("show-profile", "large")["args"]
    assert inv.json("deploy")["changed"] == 0
    assert deployed.server is server


def test_a_profile_that_is_copied_by_hand_is_just_a_switch(deployed, inv):
    deployed.disk.write(ENV, deployed.disk.read("/opt/llama/configs/large.env"))
    deployed.in_the_stack("docker", "compose", "up", "-d")
    deployed.wait_until(lambda: deployed.engine)
    server = deployed.server
    result = inv.json("deploy")
    assert (result["verdict"], result["profile"], deployed.context) == ("ok", "large", 8192)
    assert deployed.server is server


def test_a_baseline_is_measured_at_a_releases_first_start_only(deployed, inv):
    def baseline_answers():
        return deployed.server.stdout.text.count("/ 128 tokens")

    before = inv.json("status")
    inv("switch-profile", "large")
    assert baseline_answers() >= 2
    back = inv.json("switch-profile", "small")
    assert baseline_answers() == 0
    assert (back["baseline"], back["release"]) == (before["baseline"], before["release"] + 2)


@pytest.mark.parametrize(
    ("line", "model", "said"),
    [
        ("SPEC_TYPE=draft-mtp", Model(), "failed to create MTP context"),  # from the server's log
        ("", Model(weights_mib=7000), "failed the gate as down"),
        ("MIN_TPS=30", Model(), "under the floor of 30"),
        ("DEVICE=none", Model(), "failed the gate as cpu-fallback"),
        ("", Model(has_nan=True), "failed the gate as garbage"),
    ],
)
def test_a_release_that_fails_the_gate_is_rolled_back(deployed, inv, line, model, said):
    inv.profile("bad", f"{deployed.publish('acme/bad', model)}\n{line}")
    before = deployed.disk.read(ENV)
    ran = inv("switch-profile", "bad", code=3)
    assert said in ran.err
    assert "small answers again" in ran.out
    assert deployed.disk.read(ENV) == before
    assert inv.json("health")["profile"] == "small"
    last = deployed.history[-1]
    assert (last["action"], last["outcome"]) == ("switch-profile bad", "rolled back")


@pytest.mark.full
def test_a_load_that_takes_minutes_is_waited_for(deployed, inv):
    inv.profile("big", deployed.publish("acme/big", Model(load_seconds=200)))
    assert inv.json("switch-profile", "big")["downtime"] > 200


def test_a_sleeping_server_is_left_asleep_until_a_start_must_be_proven(world, inv):
    world.deploy("EXTRA_ARGS=--sleep-idle-seconds 60")
    world.wait_until(lambda: world.engine.is_asleep)
    server = world.server
    assert inv.json("health")["verdict"] == "asleep"
    assert world.engine.is_asleep
    assert inv.json("start")["verdict"] == "ok"
    assert world.server is server


def test_a_floor_is_lowered_only_with_consent(deployed, inv):
    inv("watchdog.pause")
    deployed.at_each_start(lambda: deployed.fault("slow"))
    assert "--accept-slower" in inv("restart", code=4).err
    assert inv.json("restart", "--accept-slower")["baseline"] == pytest.approx(2.5)


@pytest.mark.parametrize("seconds", [20, 40])
def test_the_new_server_waits_half_a_minute_for_the_old_ones_vram(deployed, inv, seconds):
    held, switch = deployed.server.vram_mib, inv.start("switch-profile", "large")
    deployed.server.on_exit.append(lambda: setattr(deployed.card, "others_mib", held))
    deployed.server.wait()
    deployed.wait(seconds)
    deployed.card.others_mib = 0
    ran = switch.result(0 if seconds < 30 else 3)
    note = f"{held} MiB of VRAM is still held, by another guest or the host"
    assert (note in ran.out) is ("out of memory" in ran.err) is (seconds > 30)
