"""Upgrades, rollbacks, the history and prune."""

import pytest

from tests.sim.docker import Image
from tests.sim.models import Model
from tests.sim.world import STATE


@pytest.mark.full
def test_each_build_gets_flags_in_its_own_spelling(world, inv):
    world.deploy("SPEC_DRAFT_N_MAX=2")
    assert {"--spec-draft-n-max", "--no-mmap"} <= set(world.server.argv)
    inv("upgrade", "--image", "llama:b8646")
    assert "--draft-max" in world.server.argv
    assert inv.json("deploy")["changed"] == 0
    inv("upgrade", "--ref", "master")
    assert {"--spec-draft-n-max", "--load-mode"} <= set(world.server.argv)


@pytest.mark.full
def test_an_upgrade_that_cannot_work_leaves_the_server_alone(world, inv):
    world.deploy("EXTRA_ARGS=--draft-max 4", llama_image="llama:b8646")
    server = world.server
    assert "--draft-max" in inv("upgrade", "--ref", "b9222", code=2).err
    assert "no tag or branch b1" in inv("upgrade", "--ref", "b1", code=2).err
    assert "cannot be pulled" in inv("upgrade", "--image", "acme/none:1", code=2).err
    assert world.server is server


@pytest.mark.full
def test_a_branch_is_resolved_once(deployed, inv):
    commit = deployed.hub.git_refs["refs/heads/master"]
    built = inv.json("upgrade", "--ref", "master")["image"]
    assert built == f"master ({commit[:9]})"
    deployed.hub.git_refs["refs/heads/master"] = "f" * 40
    assert inv.json("deploy")["changed"] == 0
    assert inv.json("rebuild", "--no-cache")["image"] == built


def test_a_published_image_is_pulled_again_only_by_a_rebuild(deployed, inv):
    registry = deployed.node.docker.registry
    first = registry["acme/server:cuda"] = Image()
    inv("upgrade", "--image", "acme/server:cuda")
    second = registry["acme/server:cuda"] = Image()
    inv("restart")
    assert deployed.server.container.image is first
    inv("rebuild")
    assert deployed.server.container.image is second


@pytest.mark.full
def test_the_history_has_each_change_and_five_releases_are_kept(deployed, inv):
    for name in ("large", "small", "large", "small", "large"):
        inv("switch-profile", name)
    inv("upgrade", "--ref", "b1", code=2)
    assert "release 1 is not kept" in inv("rollback", "--to", "1", code=2).err
    assert inv.json("rollback", "--to", "3")["profile"] == "small"

    entries = inv.json("history")["history"]
    assert [entry["outcome"] for entry in entries] == [*["ok"] * 6, "refused", "refused", "ok"]
    done = [entry for entry in entries if entry["outcome"] == "ok"]
    assert all(it["speed"] and it["downtime"] and it["who"].startswith("me@") for it in done)
    assert len(deployed.disk.glob(f"{STATE}/releases/*.json")) == 5


@pytest.mark.full
def test_a_deploy_never_undoes_a_rollback(deployed, inv):
    inv.profile("small", "CTX=1024")
    assert "+ CTX=1024" in inv("deploy").out
    inv("rollback")
    assert "was rolled back here" in inv("deploy").out
    assert deployed.context == 2048
    inv("deploy", "--force")
    assert deployed.context == 1024


@pytest.mark.full
def test_prune_frees_what_no_kept_release_needs(world, inv):
    inv.node |= {"llama_profile": "first", "llama_image": "llama:b8646"}
    inv.profile("first", world.publish("acme/first"))
    inv("deploy")
    inv.profile("first")
    inv("sync")
    inv("switch-profile", "large")
    inv("upgrade", "--ref", "b9222")
    world.disk.write("/opt/llama/models/own.gguf", "mine")
    assert [it["sort"] for it in inv.json("prune", "--check")["spare"]] == ["build cache"]

    inv.node["llama_image"] = "llama:b9222"
    inv("upgrade", "--ref", "master")  # so that the first build is no longer the previous one
    for name in ("small", "large", "small", "large"):
        inv("switch-profile", name)

    before = world.files()
    inv("prune", code=2)
    assert world.files() == before
    removed = inv.json("prune", typed=["y"])["removed"]
    assert [it["sort"] for it in removed] == ["model", "image", "build cache"]
    assert world.disk.glob("/opt/llama/models/*first*/blobs/*") == []
    assert world.disk.read("/opt/llama/models/own.gguf") == "mine"
    assert world.node.docker.image("llama:b8646"), "the operator's own tag stays"
    assert inv.json("rollback", "--to", "3")["verdict"] == "ok"


@pytest.mark.full
def test_with_no_flag_it_takes_the_newest_of_what_the_node_follows(world, inv):
    tags = world.hub.git_refs
    world.deploy(llama_image=None, llama_ref="b8646")
    ran = inv("upgrade")
    assert ("the numbered releases" in ran.out, "on b9222" in ran.out) == (True, True)
    server = world.server
    assert (inv.json("upgrade")["changed"], world.server) == (0, server)

    tags |= {
        f"refs/tags/{it}": f"{at}" * 40 for at, it in enumerate(["v1.9.0", "v1.10.0", "v2.0.0-rc1"])
    }
    inv("upgrade", "--ref", "v1.9.0")
    ran = inv("upgrade")
    assert ("nightly" in ran.out, "on v1.10.0" in ran.out) == (False, True)
    assert "is served already" in inv("upgrade").out


@pytest.mark.full
def test_upstreams_image_of_a_release_is_followed_by_that_of_the_next(world, inv):
    name = "ghcr.io/ggml-org/llama.cpp:server-cuda-v1.{}.0".format
    world.node.docker.registry |= {name(0): Image(), name(1): Image()}
    world.deploy(llama_image=name(0))
    assert inv.json("upgrade")["changed"] == 0
    world.hub.git_refs["refs/tags/v1.1.0"] = "1" * 40
    assert inv.json("upgrade")["image"] == name(1)


def test_a_rollback_of_the_build_keeps_todays_profile(deployed, inv):
    assert "every kept release runs" in inv("rollback", "--build", code=2).err
    inv("upgrade", "--image", "llama:b8646")
    inv("switch-profile", "large")
    done = inv.json("rollback", "--build")
    assert (done["image"], done["profile"]) == ("llama:b9222", "large")


@pytest.mark.full
def test_a_node_that_is_pinned_says_so(world, inv):
    world.deploy(llama_image=None, llama_ref="a" * 40)
    assert "is pinned to" in inv("upgrade", code=2).err


def test_the_same_ref_twice_leaves_the_server_running(deployed, inv):
    first = inv.json("upgrade", "--ref", "master")
    server, again = deployed.server, inv("upgrade", "--ref", "master", "--json")
    assert (deployed.server, again.json["release"]) == (server, first["release"])
    assert "building" not in again.err
    deployed.hub.git_refs["refs/heads/master"] = "1" * 40
    assert inv.json("upgrade", "--ref", "master")["release"] == first["release"] + 1


def test_a_model_that_the_build_does_not_know_stops_no_server(deployed, inv):
    inv.profile("new", deployed.publish("acme/new", Model(architecture="lfm3")))
    server, error = deployed.server, inv("switch-profile", "new", code=2).err
    assert "does not know the architecture lfm3" in error
    assert ("Run upgrade" in error, deployed.server) == (True, server)
    inv("upgrade", "--ref", "v1.0.0")
    inv("switch-profile", "new")


def test_a_build_gets_the_nodes_proxy_and_code_that_suits_a_card_with_no_tensor_cores(
    deployed, inv
):
    deployed.card.name, deployed.card.capability = "NVIDIA GeForce GTX 1660 SUPER", "7.5"
    deployed.disk.write("/etc/environment", 'https_proxy="http://me:s3cret@127.0.0.1:3128"\n')
    assert "s3cret" not in inv("upgrade", "--ref", "master").text
    given = deployed.node.docker.build_arguments
    assert (given["CUDA_ARCHITECTURES"], given["CUDA_FORCE_MMQ"]) == ("61-virtual;80-virtual", "ON")
    assert given["https_proxy"] == "http://me:s3cret@127.0.0.1:3128"


def test_the_same_speed_reads_the_same_on_both_builds_and_a_new_cache_type_is_taken(deployed, inv):
    before = inv.json("health")["tokens_per_second"]
    inv("upgrade", "--ref", "v1.0.0")
    assert inv.json("health")["tokens_per_second"] == pytest.approx(before, rel=0.005)
    inv.profile("small", "CACHE_TYPE_K=f8_e4m3")
    assert "f8_e4m3" in inv.json("show-profile", "small")["args"]
