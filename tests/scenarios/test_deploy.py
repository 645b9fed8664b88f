"""From a guest with Docker to a verified server, and what a deploy refuses."""

import pytest

from tests.sim.world import STATE, URL
from tests.support import write


def test_a_preview_changes_nothing(world, inv):
    before = world.files()
    assert inv.json("deploy", "--check")["changed"] > 20
    assert "+ CTX=2048" in inv("deploy", "--diff", "--verbose").out
    assert "pending" in inv("deploy", "--dry").out
    assert "nothing is deployed" in inv("switch-profile", "large", code=2).err
    assert world.files() == before


def test_a_stack_that_it_did_not_put_there_is_left_alone(world, inv):
    world.disk.write("/opt/llama/docker-compose.yml", "services: {}\n")
    before = world.files()
    error = inv("deploy", "--yes", "--force", code=2).err
    assert "llamaops did not put there" in error
    assert "/opt/llama/docker-compose.yml" in error
    assert world.files() == before


def test_the_first_deploy_ends_in_a_verified_server(world, inv):
    result = inv.json("deploy")
    assert (result["ok"], result["verdict"], result["profile"]) == (True, "ok", "small")
    assert result["baseline"] == pytest.approx(25)
    assert world.context == 2048


def test_a_second_deploy_changes_nothing_and_asks_the_model_nothing(deployed, inv):
    before = deployed.files(), deployed.server, list(deployed.engine.questions)
    result = inv.json("deploy")
    assert (result["changed"], result["last_verdict"]) == (0, "ok")
    assert (deployed.files(), deployed.server, deployed.engine.questions) == before


def test_drift_is_shown_fixed_and_backed_up(deployed, inv):
    server, file = deployed.server, "/etc/modules-load.d/nvidia.conf"
    deployed.pve.disk.append(file, "mine\n")
    deployed.disk("/opt/llama/secrets.env").chmod(0o666)
    deployed.node("systemctl", "disable", "--now", "llama-gpu-watchdog.timer")

    preview = inv("deploy", "--diff").out
    assert "- mine" in preview
    assert "mode: 0666 -> 0600" in preview
    inode = deployed.pve.disk(file).stat().st_ino
    result = inv.json("deploy")
    assert (result["changed"], result["verdict"]) == (3, "ok")  # verified, since systemd reloaded
    assert deployed.pve.disk(file).stat().st_ino != inode  # replaced, not rewritten
    assert "mine" in deployed.pve("cat", f"{STATE}/backups{file}.*")
    assert deployed.server is server


def test_a_handler_outlives_a_failed_run(deployed, inv):
    odd = "it's $HOME `id` %i"
    tasks = """\
resources:
  - {package: {name: curl}}
  - {file: {path: /root/own/note, content: "{{ note }}"}, notify: count}
  - {command: {argv: [test, -e, /root/go], unless: [test, -e, /root/go]}}
handlers:
  - {name: count, command: {argv: [touch, "/root/own/{{ note }}"]}}
"""
    write(inv.folder / "roles/own/tasks.yml", tasks)
    inv.node |= {"llama_extra_roles": ["own"], "note": odd}

    assert "test -e /root/go: exited 1" in inv("deploy", code=1).err
    assert deployed.disk.glob("/root/own/*") == ["/root/own/note"]
    deployed.disk.write("/root/go", "")
    assert inv.json("deploy")["changed"] == 1
    assert deployed.disk.glob("/root/own/*") == [f"/root/own/{odd}", "/root/own/note"]
    assert deployed.disk.read("/root/own/note") == odd
    assert inv.json("deploy")["changed"] == 0


def test_a_newer_toolkits_state_is_refused(deployed, inv):
    deployed.disk.edit("/etc/llamaops/node.json", '"format": 1', '"format": 99')
    before = deployed.files()
    assert "a newer llamaops" in inv("deploy", code=2).err
    assert deployed.files() == before


@pytest.mark.parametrize("key", ["llama_dir", "llama_models_dir"])
def test_a_folder_may_move_only_if_a_link_is_left(deployed, inv, key):
    old = {"llama_dir": "/opt/llama", "llama_models_dir": "/opt/llama/models"}[key]
    inv.node[key] = "/srv/moved"
    assert f"the node has it at {old}" in inv("deploy", code=2).err

    deployed.disk("/srv").mkdir()
    deployed.disk(old).rename(deployed.disk("/srv/moved"))
    deployed.disk(old).symlink_to(deployed.disk("/srv/moved"))
    inv("deploy")
    assert inv.json("restart")["verdict"] == "ok"


def test_an_api_key_guards_the_server_and_is_never_shown(deployed, inv):
    key = "s3cr3t$'`key\\"
    inv.node["llama_api_key_env"], inv.env["KEY"] = "KEY", key
    shown = inv("deploy", "--diff").text + inv("deploy").text
    assert inv.json("probe", "--url", URL, code=1)["verdict"] == "unauthorized"
    assert "answer alone" in inv("probe", "--url", URL, env={"LLAMA_API_KEY": key}).out

    deployed.wait(60)
    shown += "".join(inv(task).text for task in ("config", "logs", "status", "history"))
    shown += deployed.journals() + str(deployed.disk.contents(STATE, "/run/llamaops", "/var/log"))
    assert "LLAMA_API_KEY: '***'" in shown
    assert "s3cr3t" not in shown

    del inv.node["llama_api_key_env"]
    inv("deploy")
    inv("probe", "--url", URL)


def test_a_failed_first_deploy_ends_stopped_and_keeps_its_download(world, inv):
    inv.profile("small", "SPEC_TYPE=draft-mtp")
    assert "the first deploy failed" in inv("deploy", code=4).err
    assert world.node.docker.containers == []
    inv.profile("small")
    assert "fetching" not in inv("deploy").out


def test_a_node_with_no_sshd_is_reached_through_its_host(deployed, inv):
    deployed.node.runs_sshd = False
    assert "cannot connect" in inv("health", code=5).err
    del inv.node["ansible_host"]
    assert inv.json("deploy", "--check")["changed"] == 0
    assert inv.json("health")["verdict"] == "ok"


def test_a_node_with_no_proxmox_host(deployed, inv):
    del inv.node["lxc_host"]
    inv.proxmox.clear()
    assert inv.json("deploy")["changed"] == 0
    assert inv.json("validate-reboot")["links"][0]["name"] == "driver"
