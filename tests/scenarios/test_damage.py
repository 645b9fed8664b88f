"""One damaged file never means no server."""

import errno
import os

import pytest

from tests.sim.models import Model
from tests.sim.services import INBOX
from tests.sim.world import STATE
from tests.support import write

MODELS, AGENT = "/opt/llama/models", "/usr/local/sbin/llamaops-agent"


def answers(world):
    return "Paris" in str(world.chat("What is the capital of France?"))


def rot(world, pattern, *, silently=False):
    """At the same size and with the same header. A failing disk leaves the time as it was."""
    (file,) = map(world.disk, world.disk.glob(f"{MODELS}/{pattern}"))
    before, whole = file.stat(), file.read_bytes()
    file.write_bytes(whole.replace(b'"has_nan": false', b'"has_nan": true '))
    if silently:
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    return lambda: file.read_bytes() == whole


def test_a_model_that_was_written_to_is_fetched_again_before_anything_stops(deployed, inv):
    is_whole, server = rot(deployed, "*/blobs/*"), deployed.server
    assert "does not match its checksum" in inv("doctor", "--before-reboot", code=1).out
    deployed.hub.is_down = True
    inv("restart", code=2)
    assert deployed.server is server
    deployed.hub.is_down = False
    inv("restart")
    assert is_whole()


@pytest.mark.parametrize("words", ["restart", "switch-profile large"])
def test_a_model_is_hashed_when_a_start_fails_and_is_fetched_again(deployed, inv, words):
    is_whole = rot(deployed, "*/blobs/*", silently=True)
    assert "does not match its checksum" in inv(*words.split()).out
    assert is_whole()
    assert answers(deployed)


def test_a_damaged_candidate_that_cannot_be_fetched_leaves_the_old_server(deployed, inv):
    inv.profile("other", deployed.publish("acme/other"))
    inv("switch-profile", "other")
    inv("rollback")
    rot(deployed, "*other/blobs/*", silently=True)
    deployed.hub.is_down = True
    inv("switch-profile", "other", code=3)
    assert answers(deployed)


def test_the_watchdog_names_a_damaged_model_and_restart_cures_it(deployed, inv):
    rot(deployed, "*/blobs/*", silently=True)
    deployed.cut_power()
    deployed.wait(900)
    assert [it["action"] for it in deployed.history].count("restart") == 1
    assert "does not match its checksum" in str(deployed.inbox.alerts)
    inv("restart")


@pytest.mark.parametrize("silently", [False, True])
@pytest.mark.parametrize("words", ["restart", "switch-profile small"])
def test_a_damaged_upload_is_sent_again(world, inv, words, silently):
    write(inv.path.parent / "profiles/mine.gguf", "").write_bytes(Model().file())
    world.deploy("MODEL=local:mine.gguf")
    is_whole = rot(world, "uploads/*/*", silently=silently)
    assert "sending" in inv(*words.split()).out
    assert is_whole()


@pytest.mark.parametrize("start", ["crash", "reboot", "restart"])
def test_a_ref_that_another_program_has_moved_stays_and_changes_nothing(deployed, inv, start):
    folder, newer = f"{MODELS}/models--acme--chat-GGUF", "b" * 40
    deployed.disk.write(f"{folder}/snapshots/{newer}/model-Q4_K_M.gguf", Model(has_nan=True).file())
    deployed.disk.write(f"{folder}/refs/main", newer)
    {
        "crash": lambda: deployed.fault("crash"),
        "reboot": deployed.cut_power,
        "restart": lambda: inv("restart"),
    }[start]()
    deployed.wait(10)
    assert answers(deployed)
    assert (deployed.remedies, deployed.disk.read(f"{folder}/refs/main")) == ([], newer)


@pytest.mark.parametrize("length", [0, 1000])
def test_a_boot_serves_with_a_damaged_agent_which_is_then_restored(deployed, inv, length):
    whole = deployed.disk.read(AGENT)
    deployed.disk.write(AGENT, whole[:length], 0o755)
    assert "is damaged" in inv("doctor", "--before-reboot", code=1).out
    deployed.cut_power()
    deployed.wait(10)
    assert answers(deployed)
    deployed.await_alert("ended")
    assert (deployed.alerts, deployed.disk.read(AGENT)) == ([("ended", "damaged agent")], whole)
    deployed.wait(60)
    inv("doctor", "--before-reboot")


def test_with_no_agent_at_all_it_serves_unless_it_was_stopped_and_the_heartbeat_ends(world, inv):
    world.deploy(watchdog_heartbeat_url=f"{INBOX}/beat")
    world.disk.remove(f"{AGENT}*")
    world.cut_power()
    world.inbox.requests.clear()
    world.wait(100)
    assert answers(world)
    assert world.inbox.heartbeats == []
    assert "could not do its work" in inv("watchdog.status", code=1).out
    inv("stop")
    world.cut_power()
    world.wait(10)
    assert not world.server


def test_with_its_releases_lost_it_serves_and_says_so_until_a_deploy(world, inv):
    world.deploy(watchdog_heartbeat_url=f"{INBOX}/beat")
    world.disk.remove(f"{STATE}/releases")
    world.await_alert("began")
    assert "no release" in world.inbox.alerts[0]["message"]
    assert "no release" in inv("doctor", "--before-reboot", code=1).out
    assert "no release" in inv("status", code=None).out
    world.cut_power()
    world.inbox.requests.clear()
    world.wait(100)
    assert answers(world)
    assert world.inbox.heartbeats == []
    assert inv.json("deploy")["verdict"] == "ok"
    world.await_alert("ended")


@pytest.fixture
def fill_the_models_disk(world, monkeypatch):
    def require_space(path):
        if path.startswith(MODELS):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    return lambda: monkeypatch.setattr(world.disk, "require_space", require_space)


def test_a_full_models_disk_stops_no_server(deployed, inv, fill_the_models_disk):
    inv.profile("theirs", "MODEL=acme/theirs:Q4_K_M")
    inv("sync")
    deployed.disk.write(f"{MODELS}/models--acme--theirs/snapshots/a/m-Q4_K_M.gguf", Model().file())
    fill_the_models_disk()
    inv("restart")
    server = deployed.server
    assert "No space left" in inv("switch-profile", "theirs", code=2).err
    assert deployed.server is server


def test_a_model_that_the_operator_has_changed_is_not_fetched_again(deployed, inv):
    deployed.disk.write(f"{STATE}/owned.jsonl", "")
    (blob,) = deployed.disk.glob(f"{MODELS}/*/blobs/*")
    deployed.disk.write(blob, changed := Model(speed=26).file())
    inv("restart")
    assert deployed.disk(blob).read_bytes() == changed


def test_a_failure_is_not_tried_again_for_another_profiles_damaged_upload(world, inv):
    write(inv.path.parent / "profiles/mine.gguf", "").write_bytes(Model().file())
    world.deploy("MODEL=local:mine.gguf")
    inv("switch-profile", "large")
    rot(world, "uploads/*/*")
    inv.profile("garbage", world.publish("acme/nan", Model(has_nan=True)))
    assert inv("switch-profile", "garbage", code=3).out.count("starting") == 1


def test_every_shard_of_a_damaged_upload_is_sent_again(world, inv):
    for number in (1, 2):
        shard = write(inv.path.parent / f"profiles/m-0000{number}-of-00002.gguf", "")
        shard.write_bytes(Model().file())
    world.deploy("MODEL=local:m-00001-of-00002.gguf")
    is_whole = rot(world, "uploads/*/*-00002-of-*")
    inv("restart")
    assert is_whole()


def test_a_draft_model_stays_the_same_when_its_ref_is_moved(world, inv):
    world.publish("acme/tiny")
    world.deploy("DRAFT_MODEL=acme/tiny:Q4_K_M")
    folder, ref = f"{MODELS}/models--acme--tiny", f"{MODELS}/llamaops-cache/*tiny/refs/main"
    before = world.disk.read(*world.disk.glob(ref))
    world.disk.write(f"{folder}/snapshots/{'b' * 40}/model-Q4_K_M.gguf", Model().file())
    world.disk.write(f"{folder}/refs/main", "b" * 40)
    world.cut_power()
    assert world.disk.read(*world.disk.glob(ref)) == before
    assert inv.json("prune", "--check")["spare"] == []
