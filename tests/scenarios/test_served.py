"""Every command has the same answer to what is served."""

import pytest

from tests.scenarios.test_auto_upgrade import NAME, publish, upgrade


@pytest.mark.full
@pytest.mark.parametrize(("profile", "first"), [("large", "large"), ("rag", "small")])
def test_after_a_switch_by_hand_each_command_takes_what_runs(world, inv, profile, first):
    world.add_retrieval_profiles()
    world.deploy()
    inv("switch-profile", "rag")  # so that its models are there
    inv("switch-profile", "embed")
    world.switch_by_hand(profile)
    assert inv.json("status", code=None)["profile"] == profile
    assert inv.json("bench", "--cases", "short", "--runs", "1")["profile"] == first
    inv("sync", "--pull")
    assert f"profile: {profile}\n" in (inv.path.parent / "served/lxc1004.yml").read_text()
    assert inv.json("upgrade", "--image", "llama:b8646", "--compare")["profile"] == profile


@pytest.mark.full
def test_an_unattended_upgrade_follows_a_switch_by_hand(world):
    publish(world)
    world.deploy(llama_image=NAME, llama_auto_upgrade="daily")
    world.switch_by_hand("large")
    publish(world)
    assert [verdict for verdict, _ in upgrade(world)] == ["upgraded"]
    assert world.context == 8192


def test_two_builds_are_not_compared_on_two_profiles(deployed, inv):
    server = deployed.server
    deployed.switch_by_hand("large", start=False)
    assert "Run restart" in inv("upgrade", "--image", "llama:b8646", "--compare", code=2).err
    assert deployed.server is server


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_deploy_does_not_call_a_stopped_server_ok(deployed, inv, by_hand):
    if by_hand:
        deployed.node("docker", "stop", "llama-server")
    else:
        inv("stop")
    assert "ago: stopped" in inv("deploy").out


@pytest.mark.full
def test_kubernetes_gets_the_inventorys_image_and_not_the_build_that_was_served(
    world, inv, tmp_path
):
    world.deploy(llama_image=None)
    inv("upgrade", "--ref", "master")
    inv("sync", "--pull")
    image = inv.node["llama_image"] = "ghcr.io/ggml-org/llama.cpp:server-cuda-b9222"
    inv("render", "--target", "kubernetes", "--out", tmp_path / "out")
    assert any(image in path.read_text() for path in (tmp_path / "out").rglob("*.yaml"))
