"""The guard must not fail in silence, nor restart where that cannot help."""

import json
from signal import SIGCONT, SIGKILL, SIGSTOP

import pytest

from tests.scenarios.test_recovery import assert_whole, at_the_gate, frozen_switch, runner
from tests.sim.services import INBOX
from tests.sim.world import STATE

RELEASES = f"{STATE}/releases"


def test_a_docker_that_hangs_during_a_gate_is_restarted_with_one_alert(deployed):
    at_the_gate(deployed)
    deployed.wait(3)
    deployed.node.docker.daemon.signal(SIGSTOP)
    deployed.server.signal(SIGKILL)
    runner(deployed).signal(SIGCONT)
    deployed.await_alert("ended")
    assert deployed.alerts == [("began", "down"), ("ended", "ok")]
    assert deployed.remedies == [("restart-docker", "ok")]
    assert [entry["outcome"] for entry in deployed.history].count("interrupted") == 1
    assert assert_whole(deployed) == "small"


def test_a_pass_that_fails_alerts_once_and_sends_no_heartbeat(world):
    world.deploy(watchdog_heartbeat_url=f"{INBOX}/pulse")
    world.disk.edit(f"{RELEASES}/1.json", '"format": 1', '"format": 2')
    beats = len(world.inbox.heartbeats)
    world.wait(300)
    assert (world.alerts, len(world.inbox.heartbeats)) == ([("began", "unknown")], beats)
    assert "a newer llamaops" in world.inbox.alerts[0]["reason"]

    world.disk.edit(f"{RELEASES}/1.json", '"format": 2', '"format": 1')
    world.await_alert("ended")
    world.wait(60)
    assert len(world.inbox.heartbeats) > beats


@pytest.mark.full
@pytest.mark.parametrize("damage", ["", "{", "[1]", '{"format": 1}'])
def test_no_single_damaged_file_keeps_the_server_down(world, inv, damage):
    inv.env["KEY"] = "s3cret"
    world.deploy(llama_api_key_env="KEY")
    inv("switch-profile", "large")
    world.wait(40)
    files = world.disk.glob("/etc/llamaops/*") + world.disk.glob(f"{STATE}/*.json*")
    files += world.disk.glob(f"{RELEASES}/*")
    files += [f"/opt/llama/{name}" for name in (".env", "compose.yaml", "secrets.env")]
    for file in files:
        whole = world.disk.read(file)
        world.disk.write(file, damage)
        world.cut_power()
        world.wait_until(lambda: world.context == 8192, 200)
        assert world.server.api.keys == {"s3cret"}, file
        world.disk.write(file, whole)


@pytest.mark.full
@pytest.mark.parametrize("name", ["1-good.json", "9.json", "1.json.bak", "notes.json", "0.json"])
def test_a_stray_file_among_the_releases_is_ignored(deployed, inv, name):
    inv("switch-profile", "large")
    deployed.disk.write(f"{RELEASES}/{name}", deployed.disk.read(f"{RELEASES}/1.json"))
    assert inv.json("status")["release"] == 2
    inv("restart")
    deployed.fault("cpu-fallback")
    deployed.await_alert("ended")
    assert deployed.context == 8192


def test_a_release_with_a_field_from_a_newer_agent_is_still_the_release(deployed, inv):
    inv("switch-profile", "large")
    for file in deployed.disk.glob(f"{RELEASES}/2.json*"):
        record = json.loads(deployed.disk.read(file))
        record["image"]["newer"] = record["newer"] = 1
        deployed.disk.write(file, json.dumps(record))
    deployed.fault("cpu-fallback")
    deployed.await_alert("ended")
    assert deployed.context == 8192


@pytest.mark.parametrize("file", [".2.json.tmp", ".2.json.copy.tmp"])
def test_on_a_disk_that_fills_at_the_commit_the_exit_code_says_what_serves(deployed, file):
    switch = frozen_switch(deployed, lambda step: file in step)
    deployed.disk.free = 0
    runner(deployed).signal(SIGCONT)
    code = switch.result(None).code
    assert (code, assert_whole(deployed)) in ((0, "large"), (3, "small"))


@pytest.mark.full
@pytest.mark.parametrize("seconds", range(2, 9))
def test_a_deploy_onto_a_crash_loop_is_no_success(deployed, inv, seconds):
    def kill_after_a_while(process):
        if "--version" not in process.argv:
            process.start_thread(lambda: deployed.wait(1.5) or process.signal(SIGKILL))

    inv("watchdog.pause")
    deployed.node.docker.on_start.append(kill_after_a_while)
    deployed.fault("crash")
    deployed.wait(seconds)
    assert inv.json("deploy", code=None)["ok"] is False


def test_the_postboot_check_leaves_a_server_that_another_process_slows(deployed):
    deployed.cut_power()
    deployed.use_the_cpu()
    deployed.wait(600)
    assert "left alone: slow" in deployed.node.systemd.output("llama-postboot-restart.service")
    assert [entry["action"] for entry in deployed.history if entry["action"] == "restart"] == []


def stale_cdi_spec(world):
    spec = (
        "deviceNodes:\n- path: /dev/nvidia0\n  major: 195\n- path: /dev/nvidia-uvm\n  major: 234\n"
    )
    world.disk.write("/etc/cdi/nvidia.yaml", spec)
    world.node.docker.loses_the_card = True
    world.fault("crash")


def missing_library(world):
    world.server.container.image.lacks = "libcublas.so.12"
    world.fault("crash")


def low_clocks(world):
    world.card.throttle_reasons = 0x80
    world.fault("slow")
    world.client("Hello", 1)


@pytest.mark.full
@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        (stale_cdi_spec, "major 234, but it has 510", "nvidia-ctk cdi generate"),
        (missing_library, "the image lacks libcublas.so.12", "rollback"),
        (low_clocks, "its power brake is on", "power supply"),
    ],
)
def test_a_cause_that_outlasts_a_restart_is_named_with_its_fix(deployed, fault, cause, fix):
    fault(deployed)
    deployed.wait(900)
    (alert,) = deployed.inbox.alerts
    assert cause in alert["reason"]
    assert fix in alert["fix"]
    assert deployed.remedies == []


@pytest.mark.full
def test_a_corrupt_inforom_is_only_a_warning(deployed, inv):
    deployed.card.has_corrupt_inforom = True
    assert inv.json("health")["verdict"] == "ok"
    assert "infoROM" in inv("doctor").out
    inv("upgrade", "--ref", "b9222")
    deployed.wait(120)
    assert deployed.alerts == []
