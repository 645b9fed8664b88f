"""Edits by hand on the node, and `sync`."""

import pytest

from tests.sim.world import STATE
from tests.support import write

ENV, COMPOSE = "/opt/llama/.env", "/opt/llama/compose.yaml"


def backups(world, path):
    return world.node("cat", f"{STATE}/backups{path}.*")


@pytest.mark.full
def test_an_edited_env_stops_a_deploy_and_restart_applies_it(deployed, inv):
    inv("switch-profile", "large")
    inv("switch-profile", "small")
    deployed.disk.edit(ENV, "CTX=2048", "CTX=1K")
    for words in (["deploy"], ["switch-profile", "large"], ["rollback"]):
        error = inv(*words, code=2).err
        assert "- CTX=2048\n    + CTX=1K" in error
        assert "sync --pull" in error
    assert list(inv.json("status")["differences"]) == [
        ".env differs from the inventory's small",
        "the running server differs from .env",
    ]

    inv("restart")
    assert deployed.context == 1024
    inv("deploy", code=2)
    inv("sync", "--pull")
    pulled = (inv.path.parent / "profiles/small.env").read_text()
    assert pulled.startswith("# Mine.")
    assert "\nCTX=1024\n" in pulled
    server = deployed.server
    inv("deploy")
    assert (deployed.server, inv.json("status")["differences"]) == (server, {})


def test_force_overwrites_an_edit_and_keeps_a_backup(deployed, inv):
    deployed.disk.append(ENV, "GGML_MINE=1\n")
    inv("deploy", "--force")
    assert "GGML_MINE" not in deployed.disk.read(ENV)
    assert "GGML_MINE=1" in backups(deployed, ENV)


def test_an_edited_compose_file_is_pulled_as_a_template(deployed, inv):
    label = '    labels: {note: "{{ mine }}"}'
    deployed.disk.append(COMPOSE, f"{label}\n")
    assert "+     labels: ***" in inv("deploy", code=2).err
    assert "--include compose.yaml" in inv("sync", "--pull", code=2).err
    inv("sync", "--pull", "--include", "compose.yaml")
    inv("deploy")
    assert label in deployed.disk.read(COMPOSE)
    assert deployed.server.container.labels["note"] == "{{ mine }}"


def test_sync_carries_both_ways_and_overwrites_no_edit(deployed, inv):
    disk, files = deployed.disk, inv.folder / "files"
    before = deployed.server, disk.read(ENV)
    for name in ("chat.jinja", ".env", ".git/config", "run.log", "build/a.o"):
        write(files / name, "mine\n")
    own = inv.profile("own", "N_PREDICT=512  # small")
    assert inv.json("sync", "--check")["changed"] == inv.json("sync")["changed"] == 2
    sent = [
        it for it in ("chat.jinja", ".git", "run.log", "build") if disk(f"/opt/llama/{it}").exists()
    ]
    assert sent == ["chat.jinja"]

    disk.edit("/opt/llama/configs/own.env", "=512", "=768")
    disk.write("/opt/llama/notes/today.txt", "new\n")
    disk.write("/opt/llama/x.log", "x\n")
    assert "configs/own.env: was edited on the node" in inv("sync", code=2).err
    assert inv.json("sync", "--pull", "--include", "notes/today.txt")["changed"] == 2
    assert "N_PREDICT=768  # small" in own.read_text()
    assert (files / "notes/today.txt").read_text() == "new\n"
    assert not (files / "x.log").exists()
    assert not (files / "secrets.env").exists()

    write(files / "chat.jinja", "here\n")
    disk.write("/opt/llama/chat.jinja", "there\n")
    assert "was edited here, and on lxc1004 too" in inv("sync", "--pull", code=2).err
    inv("sync", "--force")
    assert disk.read("/opt/llama/chat.jinja") == "here\n"
    assert backups(deployed, "/opt/llama/chat.jinja") == "there\n"
    assert (deployed.server, disk.read(ENV)) == before


def test_a_pull_never_reverts_an_edit_that_was_only_synced(deployed, inv):
    own = inv.profile("small", "CTX=4096")
    inv("sync")
    deployed.disk.append(ENV, "POLL=1\n")
    assert "was edited here" in inv("sync", "--pull", code=2).err
    assert "CTX=4096" in own.read_text()

    # A copy by hand of a profile that has since been edited here is still just a switch.
    deployed.disk.write(ENV, deployed.disk.read("/opt/llama/configs/small.env"))
    inv.profile("small", "CTX=3072")
    assert inv.json("deploy")["verdict"] == "ok"
    assert deployed.context == 3072


def test_a_secret_in_an_edit_is_not_shown(deployed, inv):
    deployed.disk.append(ENV, "HF_TOKEN=hunter2\n")
    shown = inv("deploy", code=2).text + inv("status").text
    assert "HF_TOKEN=***" in shown
    assert "hunter2" not in shown


def test_a_compose_file_that_does_not_parse_gives_way_at_boot(deployed, inv):
    deployed.disk.append(COMPOSE, "  broken: [\n")
    deployed.node("systemctl", "restart", "llama-compose")
    assert inv.json("health")["verdict"] == "ok"
    assert "broken" in backups(deployed, COMPOSE)


def test_an_env_that_does_not_start_gives_way_to_the_verified_release(deployed):
    deployed.disk.append(ENV, "EXTRA_ARGS=--half\n")
    deployed.node("systemctl", "restart", "llama-compose")
    deployed.await_alert("ended")
    assert "--half" not in deployed.disk.read(ENV)
    assert "--half" in backups(deployed, ENV)
    assert deployed.context == 2048
