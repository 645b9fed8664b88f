"""Nodes as released versions left them, and their operators' folders, under today's llamaops."""

from datetime import UTC, datetime

import pytest

from tests.released.conftest import FIRST, SECOND, pinned, unpack
from tests.sim.docker import Image
from tests.sim.hand_built import cache_the_model

IMAGE = "sha256:c0cb6827909cb984bcb523764838e4c465319cc82672294759c32218103b1682"
TAGS = "llamaops-server:c0cb6827909c llamaops-hand-built:original llamaops-hand-built:server"
UNITS = ("llama-compose.service", "llama-postboot-restart.service", "llama-gpu-watchdog.timer")


def boot(world, version, saved_at):
    """Its installed agent is today's, as it is after the first deploy."""
    unpack(version, "node", world.disk.root)
    world.disk.write("/usr/local/sbin/llamaops-agent", "#!/usr/bin/env python3\n", 0o755)
    for unit in UNITS:
        world.node.systemd.enable(unit)
    world.jump_wall_clock(saved_at.timestamp() - world.wall_clock)
    world.cut_power()


@pytest.fixture
def older(world, inv, tmp_path):
    """The first version's node, which has just booted."""
    cache_the_model(world)
    world.node.docker.images.append(Image(tags=TAGS.split(), id=IMAGE))
    boot(world, FIRST, datetime(2026, 12, 26, 21, 44, tzinfo=UTC))
    inv.env["LLAMAOPS_INVENTORY"] = str(unpack(FIRST, "operator", tmp_path) / "adopted/inventory")
    return world


@pytest.fixture
def router(world, inv, tmp_path):
    """The second version's node, which has just booted."""
    world.node.docker.images += [Image(**image) for image in pinned(SECOND, "images")]
    boot(world, SECOND, datetime(2027, 1, 4, 2, 30, tzinfo=UTC))
    inv.env["LLAMAOPS_INVENTORY"] = str(unpack(SECOND, "operator", tmp_path) / "folder/inventory")
    world.wait(60)
    return world


def test_it_serves_its_release_and_a_deploy_keeps_its_arguments(older, inv):
    older.wait(60)
    server, status = older.server, inv.json("status")
    assert (status["verdict"], status["profile"], status["release"]) == ("ok", "daily", 5)
    assert status["baseline"] == pytest.approx(86.8, abs=0.1)
    inv("deploy")
    assert older.server.argv == server.argv
    assert inv.json("deploy")["changed"] == 0


def test_its_watchdog_goes_on_where_it_was(older, inv):
    status = inv.json("watchdog.status")
    assert (status["incident"]["fault"], status["restarts_left"]) == ("cpu-fallback", 2)
    assert status["paused_by"]
    inv("watchdog.resume")
    older.await_alert("ended")
    assert older.alerts == [("began", "cpu-fallback"), ("ended", "ok")]


def test_its_earlier_releases_and_measurements_are_there(older, inv):
    inv("deploy")
    assert len(inv.json("history", "--last", "99")["history"]) > 10
    assert len(inv.json("bench", "--list")["runs"]) == 4
    assert inv.json("rollback", "--to", "3")["profile"] == "long"
    assert inv.json("rollback", "--to", "0")["verdict"] == "ok"
    assert older.server.container.name == "llama-cpp"


def test_a_newer_key_reaches_the_server_before_any_deploy(older, inv, tmp_path):
    profile = next(tmp_path.glob("**/adopted/inventory/profiles/long.env"))
    profile.write_text(f"{profile.read_text()}CACHE_REUSE=64\n")
    inv("switch-profile", "long")
    assert older.server.api.options["--cache-reuse"] == "64"


@pytest.mark.full
def test_a_router_serves_with_its_key_and_keeps_its_records(router, inv):
    status = inv.json("status")
    assert (status["verdict"], status["profile"], status["release"]) == ("ok", "rag", 5)
    assert not status["folder_is_behind"]
    inv("deploy")
    assert inv.json("deploy")["changed"] == 0
    assert router.chat(model="small", key="key-of-the-sample", tokens=5)
    assert "was kept" in inv("status").out
    speeds = inv.json("history", "--speed")["series"]
    assert {it["profile"] for it in speeds} == {"small", "large", "dropped", "embed"}
    assert inv.json("rollback", "--to", "2")["profile"] == "dropped"


@pytest.mark.parametrize("version", ["older", "router"])
def test_it_is_deployed_pruned_and_purged_with_nothing_lost(version, request, inv):
    node = request.getfixturevalue(version)
    node.node.docker.tag(node.node.docker.images[-1], "mine:keep")
    before = node.disk.contents("/opt/llama")
    for words in ("deploy", "rollback", "prune --yes", "uninstall --purge --yes"):
        inv(*words.split())
    left = {path.removeprefix("/opt/llama/") for path in node.disk.contents("/opt/llama")}
    assert node.disk.contents("/opt/llama").items() <= before.items()
    assert node.node.docker.image("mine:keep")
    assert not [it for image in node.node.docker.images for it in image.tags if "s-server:" in it]
    if version == "router":  # its record cannot show who wrote the two files from the folder
        assert left == {"own.txt", "notes.txt", "secrets.d/webui.env"}
        assert "the old motd" in str(node.disk.contents("/var/backups"))
    else:  # its model was there before it
        assert {path.partition("/")[0] for path in left} == {
            "cache",
            "notes.txt",
            "gpu-watchdog.sh",
        }
