"""Leaving: `uninstall`, and profiles that the operator has deleted."""

import pytest

from tests.sim.hand_built import build_by_hand
from tests.sim.world import STATE


def calls_of_the_agent(world):
    files = world.disk.contents("/etc", "/usr")
    return [path for path, it in files.items() if "llamaops-agent" in f"{path} {it}"]


@pytest.mark.full
def test_a_plain_stack_is_left_and_deploy_takes_it_on_again(world, inv):
    world.deploy(llama_auto_upgrade="daily")
    inv("switch-profile", "large")
    before, server = world.files(), world.server
    assert "the passthrough" in inv("uninstall", "--check").out
    assert "Pass --yes" in inv("uninstall", code=2).err
    assert world.files() == before

    assert "a right answer" in inv("uninstall", "--yes").out
    assert (world.server, world.files()[0]) == (server, before[0])
    world.reboot_the_host()
    world.wait(120)
    assert world.chat(tokens=5)
    assert calls_of_the_agent(world) == world.disk.glob("/etc/systemd/**/llama*.timer") == []
    assert inv.json("uninstall")["changed"] == 0

    server = world.server
    assert inv.json("deploy")["profile"] == "large"
    assert world.server is server
    world.fault("garbage")
    world.await_alert("ended")


def test_a_purge_returns_the_node_to_what_it_was(world, inv):
    before, images = world.files()[1], [it.tags[:] for it in world.node.docker.images]
    world.deploy()
    world.wait(60)
    inv("uninstall", "--yes")
    inv("uninstall", "--purge", "--yes")
    assert (world.files()[1], world.disk.glob("/opt/*"), world.node.docker.containers) == (
        before,
        [],
        [],
    )
    assert [it.tags for it in world.node.docker.images] == images
    assert inv.json("deploy")["verdict"] == "ok"


def test_a_purge_keeps_what_is_the_operators(deployed, inv):
    deployed.disk.write("/opt/llama/models/own.gguf", "mine")
    for path in (".env", "configs/large.env"):
        deployed.disk.append(f"/opt/llama/{path}", "# my note\n")
    client = deployed.client(tokens=500)
    deployed.wait(1)
    assert "/var/backups/llamaops" in inv("uninstall", "--purge", "--yes").out
    assert list(deployed.disk.contents("/opt/llama/configs", "/opt/llama/models", STATE)) == [
        "/opt/llama/configs/large.env",
        "/opt/llama/models/own.gguf",
    ]
    assert "# my note" in str(deployed.disk.contents("/var/backups"))
    assert (len(client.answers), client.failures) == (1, [])


def test_a_stack_that_was_given_back_keeps_its_own_units(world, inv):
    build_by_hand(world)
    units = world.disk.contents("/etc/systemd")
    inv("adopt")
    inv("deploy", "--yes")
    inv("rollback", "--to", "0")
    assert "hand-built" in inv("uninstall", "--purge", "--yes", code=2).err
    inv("uninstall", "--yes")
    assert calls_of_the_agent(world) == []
    assert world.disk.contents("/etc/systemd").keys() == units.keys()


def test_a_deleted_profile_leaves_unless_it_was_edited_or_is_served(world, inv):
    files = [inv.profile(name) for name in ("gone", "edited", "served")]
    world.deploy()
    inv("switch-profile", "served")
    world.disk.append("/opt/llama/configs/edited.env", "TEMP=1\n")
    for file in files:
        file.unlink()
    assert "- gone.env" in inv("deploy", "--diff").out
    inv("deploy")
    left = [file.name for file in files if world.disk(f"/opt/llama/configs/{file.name}").exists()]
    assert left == ["edited.env", "served.env"]
    assert inv.json("deploy")["changed"] == 0
