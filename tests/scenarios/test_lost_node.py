"""A node that is destroyed comes back with the profile and the build that it last served."""

import pytest

from tests.sim.docker import Image


def rebuild(world):
    docker = world.node.docker
    world.pve("pct", "stop", "1004")
    world.pve("pct", "destroy", "1004")
    world.inv("provision", "--yes")
    world.node.docker.registry, world.node.docker.published = docker.registry, docker.published
    assert "it gets what it last served" in world.inv("deploy", "--check").out
    return world.inv.json("deploy")


@pytest.mark.full
def test_a_build_from_a_branch(world, inv):
    world.deploy(llama_image=None)
    assert not inv.json("status")["folder_is_behind"]
    assert inv.json("sync", "--pull")["changed"] == 0
    inv("switch-profile", "large")
    served = inv.json("upgrade", "--ref", "master")["image"]
    assert "a rebuilt node would serve small on v1.0.0" in inv("status").out
    assert "+ profile: large" in inv("sync", "--pull", "--check", "--verbose").out
    inv("sync", "--pull")
    assert not inv.json("status")["folder_is_behind"]

    world.hub.git_refs["refs/heads/master"] = "f" * 40
    assert rebuild(world)["profile"] == "large"
    assert (inv.json("status")["image"], inv.json("status")["folder_is_behind"]) == (served, False)


@pytest.mark.full
def test_a_published_tag_that_has_moved_and_a_profile_that_was_deleted(world, inv):
    served = world.node.docker.registry["acme/server:cuda"] = Image()
    file = inv.profile("mine", "CTX=4096")
    world.deploy(llama_image="acme/server:cuda")
    inv("switch-profile", "mine")
    inv("sync", "--pull")
    file.unlink()
    inv("sync", "--pull")
    world.node.docker.registry["acme/server:cuda"] = Image()
    rebuild(world)
    assert (world.server.container.image, world.context) == (served, 4096)
    assert not inv.json("status")["folder_is_behind"]


@pytest.mark.parametrize("line", ["ref: --upload-pack=x", "colour: red", "commit: abc"])
def test_a_damaged_record_is_named(deployed, inv, line):
    inv("switch-profile", "large")
    assert "is in no registry" in inv("sync", "--pull").out
    with (inv.path.parent / "served/lxc1004.yml").open("a") as file:
        file.write(f"{line}\n")
    assert "served/lxc1004.yml:6" in inv("deploy", code=2).err
    inv("sync", "--pull")
    inv("deploy")
