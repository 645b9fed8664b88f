"""A release holds the settings that verified it."""

import json

import pytest

from tests.sim.docker import Image
from tests.sim.world import STATE


def on_the_node(world, key):
    return json.loads(world.disk.read("/etc/llamaops/node.json"))[key]


def test_a_failed_change_of_card_leaves_the_gpu_guarded(deployed, inv):
    deployed.node.docker.tag(Image(answers_garbage=True), "llama:bad")
    inv.node |= {"llama_gpu": "none", "llama_image": "llama:bad"}
    inv("deploy", "--yes", "--accept-slower", code=3)
    assert on_the_node(deployed, "gpu") == "nvidia"
    deployed.fault("cpu-fallback")
    assert inv.json("health", code=1)["verdict"] == "cpu-fallback"


def test_a_rollback_restores_the_card_and_a_deploy_respects_that(deployed, inv):
    inv.node |= {"llama_gpu": "none", "llama_image": "llama:b8646"}
    inv("deploy", "--yes", "--accept-slower")
    assert (on_the_node(deployed, "gpu"), deployed.server.vram_mib) == ("none", 0)
    inv("rollback")
    server = deployed.server
    assert "--force" in inv("deploy", "--yes", "--accept-slower").out
    assert (on_the_node(deployed, "gpu"), deployed.server) == ("nvidia", server)
    inv("deploy", "--yes", "--accept-slower", "--force")
    assert on_the_node(deployed, "gpu") == "none"


@pytest.mark.full
def test_a_floor_that_the_server_misses_is_not_kept(deployed, inv):
    deployed.engine.slowness = deployed.server.container.image.slowness = 1.05
    before = on_the_node(deployed, "floor_share")
    inv.node["llama_floor_share"] = 1
    assert f"floor_share: {before} -> 1" in inv("deploy", "--diff").out
    assert "failed the gate as slow" in inv("deploy", code=3).err
    deployed.wait(2 * 3600)
    assert (on_the_node(deployed, "floor_share"), deployed.remedies) == (before, [])


@pytest.mark.parametrize("release_has_settings", [True, False])
def test_a_setting_that_the_server_meets_is_verified_with_no_restart(
    deployed, inv, release_has_settings
):
    if not release_has_settings:  # as version 0.1 stored it
        for path in deployed.disk.glob(f"{STATE}/releases/*"):
            release = json.loads(deployed.disk.read(path))
            release.pop("settings", None)
            deployed.disk.write(path, json.dumps(release))
        assert inv.json("deploy")["changed"] == 0
    server = deployed.server
    inv.node["llama_probe"] = "exact-ok"
    assert inv.json("deploy")["answer"] == "OK"
    assert (on_the_node(deployed, "probe"), deployed.server) == ("exact-ok", server)
    assert inv.json("deploy")["changed"] == 0
    inv("rollback")
    assert on_the_node(deployed, "probe") == "question"
    assert inv.json("deploy")["changed"] == 0


def test_a_power_cut_in_the_gate_leaves_the_old_settings(deployed, inv):
    inv.node["llama_stall_seconds"] = 77
    inv.profile("small", "CTX=4096")
    before, deploy = on_the_node(deployed, "stall_seconds"), inv.start("deploy")
    deploy.await_line("starting")
    deployed.cut_power()
    deployed.wait(60)
    assert (on_the_node(deployed, "stall_seconds"), deployed.context) == (before, 2048)


def test_a_share_can_be_written_as_a_percentage(world, inv):
    inv.node["llama_auto_upgrade_max_loss"] = 5
    assert "such as 10%" in inv("deploy", code=2).err
    world.deploy(
        llama_auto_upgrade="daily", llama_auto_upgrade_max_loss="5%", llama_floor_share="40 %"
    )
    node, upgrades = (
        json.loads(world.disk.read(f"/etc/llamaops/{it}.json")) for it in ("node", "upgrades")
    )
    assert (upgrades["most_loss"], node["floor_share"]) == (0.05, 0.4)
