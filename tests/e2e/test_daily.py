"""Hand edits, sync, and the small verbs."""

from tests.support import eventually, inv, start_inv, write

ENV, COMPOSE = "/opt/llama/.env", "/opt/llama/compose.yaml"


def test_an_edited_env_stops_a_deploy_and_restart_applies_it(deployed, operator):
    deployed.node(f"sed -i s/CTX=2048/CTX=1K/ {ENV}")
    for words in (["deploy"], ["switch-profile", "lab-large"], ["rollback"]):
        error = operator(*words, code=2).err
        assert "- CTX=2048\n    + CTX=1K" in error
        assert "sync --pull" in error
    assert list(operator("status", "--json").json["differences"]) == [
        ".env differs from the inventory's lab-small",
        "the running server differs from .env",
    ]

    operator("restart")
    assert deployed.context() == 1024
    operator("deploy", code=2)
    operator("sync", "--pull")
    pulled = (operator.path.parent / "profiles/lab-small.env").read_text()
    assert pulled.startswith("# For the lab")
    assert "\nCTX=1024\n" in pulled
    started = deployed.started()
    operator("deploy")
    assert (deployed.started(), operator("status", "--json").json["differences"]) == (started, {})

    deployed.node(f"echo GGML_MINE=1 >> {ENV}")
    inv("deploy", "--force")
    assert deployed.context() == 2048
    assert "GGML_MINE=1" in deployed.node(f"cat /var/lib/llamaops/backups{ENV}.*")


def test_an_edited_compose_file_is_pulled_as_a_template(deployed, operator):
    label = '    labels: {note: "{{ mine }}"}'
    deployed.node(f"cat >> {COMPOSE}", f"{label}\n")
    assert f"+ {label}" in operator("deploy", code=2).err
    operator("sync", "--pull")
    operator("deploy")
    assert label in deployed.node(f"cat {COMPOSE}")
    assert deployed.container()["Config"]["Labels"]["note"] == "{{ mine }}"
    inv("deploy")


def test_sync_carries_both_ways_and_overwrites_no_edit(deployed, operator):
    files, started, live = (
        operator.folder / "files",
        deployed.started(),
        deployed.node(f"cat {ENV}"),
    )
    for name in ("chat.jinja", ".env", ".git/config", "run.log", "build/a.o"):
        write(files / name, "mine\n")
    own = operator.profile("own", "CTX=512  # small")
    assert operator("sync", "--json").json["changed"] == 2
    assert (
        deployed.node("cd /opt/llama; ls -d chat.jinja .git run.log build", check=False)
        == "chat.jinja\n"
    )

    deployed.node(
        "cd /opt/llama; sed -i s/CTX=512/CTX=768/ configs/own.env; echo new > notes.txt; echo x > x.log"
    )
    assert "configs/own.env: was edited on the node" in operator("sync", code=2).err
    assert operator("sync", "--pull", "--json").json["changed"] == 2
    assert "CTX=768  # small" in own.read_text()
    assert (files / "notes.txt").read_text() == "new\n"
    assert not (files / "x.log").exists()
    assert not (files / "secrets.env").exists()

    write(files / "chat.jinja", "here\n")
    deployed.node("echo there > /opt/llama/chat.jinja")
    assert "was edited here, and on lxc1004 too" in operator("sync", "--pull", code=2).err
    operator("sync", "--force")
    assert (
        deployed.node("cat /opt/llama/chat.jinja /var/lib/llamaops/backups/opt/llama/chat*")
        == "here\nthere\n"
    )
    assert (deployed.started(), deployed.node(f"cat {ENV}")) == (started, live)
    deployed.node("cd /opt/llama; rm chat.jinja notes.txt x.log configs/own.env")


def test_stop_lasts_until_start(deployed):
    with start_inv("logs", "--follow", "--tail", "500") as logs:
        eventually(lambda: "model loaded" in logs.stdout.readline())
        inv("stop")
        assert "cleaning up before exit" in logs.stdout.read()
    deployed.node("systemctl restart llama-compose; systemctl start llama-gpu-watchdog")
    assert inv("status", "--json", code=1).json["verdict"] == "stopped"
    assert inv("deploy", "--json").json["changed"] == 0

    release = inv("start", "--json").json["release"]
    started, status = deployed.started(), inv("status", "--json").json
    assert (status["verdict"], status["profile"], status["release"]) == ("ok", "lab-small", release)
    assert all(
        status[figure] for figure in ("tokens_per_second", "vram_used_mib", "ram_bytes", "uptime")
    )
    assert inv("start", "--json").json["release"] == release
    assert deployed.started() == started


def test_ssh_by_either_route(deployed, operator):
    assert operator("ssh", "--command", "hostname; exit 7", code=7).out == "llama\n"
    del operator.all["ansible_host"]
    operator.inventory["proxmox"]["hosts"]["pve"]["ansible_host"] = "127.0.0.1"
    assert operator("ssh", "--command", "echo $(hostname)").out == "llama\n"
    assert operator("ssh", "--host", "pve", "--command", "hostname").out == "pve\n"


def test_a_pull_never_reverts_an_edit_that_was_only_synced(deployed, operator):
    own = operator.profile("lab-small", "CTX=4096")
    operator("sync")
    deployed.node(f"echo HF_TOKEN=hunter2 >> {ENV}")
    shown = operator("deploy", code=2).text + operator("status").text
    assert "HF_TOKEN=***" in shown
    assert "hunter2" not in shown
    deployed.node(f"sed -i s/HF_TOKEN=.*/POLL=1/ {ENV}")
    assert "was edited here" in operator("sync", "--pull", code=2).err
    assert "CTX=4096" in own.read_text()

    # A copy by hand of a profile that has since been edited here is still just a switch.
    deployed.node(f"cp /opt/llama/configs/lab-small.env {ENV}")
    assert inv("deploy", "--json").json["verdict"] == "ok"
    assert deployed.context() == 2048


def test_files_that_do_not_start_give_way_to_the_verified_release(deployed):
    deployed.node(f"echo '  broken: [' >> {COMPOSE}; systemctl restart llama-compose")
    assert inv("health", "--json").json["verdict"] == "ok"
    assert "broken" in deployed.node(f"cat /var/lib/llamaops/backups{COMPOSE}.*")

    deployed.node(f"echo EXTRA_ARGS=--half >> {ENV}; systemctl restart llama-compose")
    eventually(lambda: "--half" not in deployed.node(f"cat {ENV}"))
    eventually(lambda: " ok: " in deployed.node("tail -1 /var/log/llama-gpu-watchdog.log"))
    assert "--half" in deployed.node(f"cat /var/lib/llamaops/backups{ENV}.*")
    deployed.node("rm /var/lib/llamaops/restart-budget*")
