"""The API key changes with a release, or not at all."""

import shutil

import pytest

from tests.sim.models import Model
from tests.sim.world import STATE

SECRETS = "/opt/llama/secrets.env"


@pytest.fixture
def keyed(world, inv):
    inv.env["KEY"] = "old"
    world.deploy(llama_api_key_env="KEY")
    return world


def keys_after_a_boot(world):
    world.cut_power()
    world.wait_until(lambda: world.engine)
    return world.server.api.keys


def test_a_deploy_that_fails_the_gate_leaves_the_old_key(keyed, inv):
    inv.env["KEY"] = "new"
    inv.profile("small", keyed.publish("acme/nan", Model(has_nan=True)))
    inv("deploy", code=3)
    assert keyed.server.api.keys == keys_after_a_boot(keyed) == {"old"}


def test_a_rollback_never_revives_a_replaced_key(keyed, inv):
    inv.env["KEY"] = "new"
    inv.profile("small", "CTX=4096")
    inv("deploy")
    inv("rollback")
    assert (keyed.context, keyed.server.api.keys) == (2048, {"new"})
    assert "=old" not in str(keyed.disk.contents("/etc/llamaops"))


def test_a_refused_deploy_does_not_remove_the_key(keyed, inv):
    del inv.node["llama_api_key_env"]
    inv.profile("small", "EXTRA_ARGS=--no-such-flag")
    inv("deploy", code=2)
    assert keys_after_a_boot(keyed) == {"old"}
    inv("restart")
    assert keyed.server.api.keys == {"old"}


def test_a_restart_with_an_emptied_secrets_file_keeps_the_key(keyed, inv):
    keyed.disk.write(SECRETS, "")
    inv("restart")
    assert keyed.server.api.keys == {"old"}


@pytest.mark.parametrize("is_edited", [True, False])
def test_a_deploy_after_an_uninstall_backs_up_only_an_edited_secrets_file(keyed, inv, is_edited):
    inv("uninstall", "--yes")
    keyed.disk.append(SECRETS, "MINE=1\n" if is_edited else "")
    inv.env["KEY"] = "new"
    inv("deploy")
    backups = str(keyed.disk.contents(f"{STATE}/backups"))
    assert ("MINE=1" in backups, "=old" in backups) == (is_edited, is_edited)
    assert keyed.server.api.keys == {"new"}


def test_a_server_that_was_opened_by_hand_is_noticed(keyed, inv):
    keyed.disk.write(SECRETS, "")
    keyed.in_the_stack("docker", "compose", "up", "-d")
    keyed.wait(100)
    assert keyed.alerts == [("began", "unauthorized")]
    assert "anyone can use it" in inv.json("status", code=1)["reason"]
    inv("restart")
    assert keyed.server.api.keys == {"old"}


def test_the_gate_proves_that_a_request_with_no_key_is_refused(keyed, inv):
    def ignore_the_key():
        keyed.server.api.keys = set()
        stop()

    stop = keyed.at_each_start(ignore_the_key)
    assert "no API key" in inv("switch-profile", "large", code=3).err


@pytest.mark.full
def test_a_stale_copy_of_the_folder_needs_consent_to_undo_a_deploy(deployed, inv, tmp_path):
    inv("deploy")
    stale = shutil.copytree(inv.folder, tmp_path / "copy") / "inventory/hosts.yml"
    inv.node["llama_api_key_env"], inv.env["KEY"] = "KEY", "new"
    inv.profile("small", "CTX=4096")
    inv("deploy")

    refused = inv("deploy", "--inventory", stale, code=2)
    assert f"deployed from {inv.path.parent} at 2027-" in refused.err
    assert "the API key" in refused.out
    assert "CTX of small" in refused.out
    assert (deployed.context, deployed.server.api.keys) == (4096, {"new"})
    inv("deploy", "--inventory", stale, "--yes")
    assert (deployed.context, deployed.server.api.keys) == (2048, set())


def test_one_folder_needs_no_consent_to_go_back_even_after_it_has_moved(deployed, inv, tmp_path):
    for context in (4096, 2048):
        inv.profile("small", f"CTX={context}")
        inv("deploy")
    inv.profile("small", "CTX=1024")
    inv("deploy", "--inventory", shutil.copytree(inv.folder, tmp_path / "moved") / "inventory")
    assert deployed.context == 1024
