"""Taking over a stack that was built by hand, and giving it back."""

import pytest

from tests.sim.hand_built import build_by_hand
from tests.sim.world import CONFIG

COMPOSE = "/opt/llama/docker-compose.yml"


@pytest.fixture
def hand_built(world):
    return build_by_hand(world)


def theirs(world):
    return world.disk.contents("/opt/llama", "/etc/cron.d", "/etc/systemd/system")


def start_again(world):
    world.in_the_stack("docker", "compose", "up", "-d")
    world.wait_until(lambda: world.engine)


def test_adopt_and_its_preview_only_read(hand_built, inv, tmp_path):
    before = hand_built.files(), hand_built.server
    found = inv.json("adopt", "--dir", tmp_path / "new", "--proxmox", "pve")
    assert (found["vmid"], found["container"], found["profile"]) == (1004, "llama-cpp", "daily")
    assert found["ignored"] == {"daily": ["PARALLEL", "DRAFT_MAX"]}
    assert "/etc/cron.d/chores" in found["guards"]
    assert "/etc/systemd/system/llama-gpu-watchdog.timer" in found["guards"]

    inv.env["LLAMAOPS_INVENTORY"] = str(tmp_path / "new/inventory")
    assert inv.json("adopt")["written"] == []
    preview = inv("deploy", "--diff").out
    assert "+ --device CUDA0" in preview
    assert "/etc/cron.d/chores" in preview
    assert "take over the hand-built stack" in inv("deploy", code=2).err
    assert (hand_built.files(), hand_built.server) == before


@pytest.mark.full
def test_a_takeover_gives_the_same_server_and_a_rollback_gives_all_back(hand_built, inv):
    world = hand_built
    files, config, old = theirs(world), world.pve.disk.read(CONFIG), world.server
    inv("adopt")
    assert inv.json("deploy", "--yes")["verdict"] == "ok"
    assert (world.context, world.server.container.image) == (3072, old.container.image)
    assert old.api.options.items() - world.server.api.options.items() == set()
    assert world.server.env["LLAMA_ARG_TIMEOUT"] == "900"
    assert (world.hub.ranges, world.pve.disk.read(CONFIG)) == ([], config)
    chores = world.disk.read("/etc/cron.d/chores").splitlines()
    assert [line.startswith("#") for line in chores] == [False, True]
    assert inv.json("watchdog.status")["other_guards"] == []
    assert inv.json("deploy")["changed"] == 0

    inv("switch-profile", "long")
    assert world.context == 6144
    assert inv.json("prune", "--check")["spare"] == []

    assert inv.json("rollback", "--to", "0")["verdict"] == "ok"
    assert (theirs(world), world.server.argv) == (files, old.argv)
    assert [container.name for container in world.node.docker.containers] == ["llama-cpp"]
    assert world.node.systemd.unit("llama-gpu-watchdog.timer").active == "active"
    assert "--force" in inv("deploy", "--yes", code=2).err

    inv("deploy", "--yes", "--force")
    assert inv.json("rollback")["release"] == 0
    assert theirs(world) == files


@pytest.mark.full
def test_a_takeover_that_fails_or_loses_power_puts_the_hand_built_stack_back(hand_built, inv):
    world = hand_built
    world.disk.edit(COMPOSE, "--jinja", "--api-key s3cret-key --jinja")
    world.disk.remove("/opt/llama/.env")
    world.disk("/opt/llama/.env").symlink_to("configs/daily.env")
    start_again(world)
    files = theirs(world)
    shown = inv("adopt").text + inv("deploy", "--diff").text
    profile = inv.path.parent / "profiles/daily.env"
    good = profile.read_text()

    profile.write_text(f"{good}SPEC_TYPE=draft-mtp\n")  # it parses, and then does not load
    failed = inv("deploy", "--yes", code=3)
    assert "the hand-built stack answers again" in failed.out
    assert theirs(world) == files

    profile.write_text(good)
    inv.start("deploy", "--yes").await_line("starting")
    world.cut_power()
    assert theirs(world) == files
    world.wait(30)
    inv("health")

    shown += failed.text + inv("deploy", "--yes").text
    assert "s3cret" not in shown + good
    assert world.server.api.keys == {"s3cret-key"}


def test_every_profile_of_a_stack_that_a_script_starts_is_read(hand_built, inv):
    world, image = hand_built, hand_built.server.container.image
    command = "/app/llama-server -hf {MODEL} --host 0.0.0.0 --port 8080 -c {CTX}"
    image.scripts["/start.sh"] = lambda env: command.format(**env).split()
    image.entrypoint = ("/start.sh",)
    text = world.disk.read(COMPOSE).partition("    command:")[0]
    world.disk.write(COMPOSE, f"{text}    env_file: [.env]\n")
    start_again(world)

    found = inv.json("adopt")
    assert (found["profile"], found["notes"]) == ("daily", [])
    assert any("script no longer runs" in it for it in found["differences"])
    assert inv.json("deploy", "--yes")["verdict"] == "ok"
    assert (world.context, world.server.container.entrypoint) == (3072, ["/app/llama-server"])
    inv("switch-profile", "long")
    assert world.context == 6144
    inv("rollback", "--to", "0")
    assert world.server.container.entrypoint == ["/start.sh"]
