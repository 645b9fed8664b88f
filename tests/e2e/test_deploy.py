"""From a fresh lab to a verified server, and what a deploy refuses."""

import shlex

from tests.support import inv, write


def test_the_first_deploy(fresh):
    before = fresh.pve.snapshot(), fresh.node.snapshot()
    assert inv("deploy", "--check", "--json").json["changed"] > 20
    assert "+ CTX=2048" in inv("deploy", "--diff").out
    assert "pending" in inv("deploy", "--dry").out
    assert "nothing is deployed" in inv("switch-profile", "lab-large", code=2).err
    assert (fresh.pve.snapshot(), fresh.node.snapshot()) == before

    fresh.node.put("/opt/llama/docker-compose.yml", "services: {}\n")
    before = fresh.pve.snapshot(), fresh.node.snapshot()
    error = inv("deploy", "--yes", "--force", code=2).err
    assert "llamaops did not put there" in error
    assert "/opt/llama/docker-compose.yml" in error
    assert (fresh.pve.snapshot(), fresh.node.snapshot()) == before
    fresh.node("rm -r /opt/llama")

    result = inv("deploy", "--host", "lxc1004", "--json").json
    assert (result["ok"], result["verdict"], result["profile"]) == (True, "ok", "lab-small")
    assert result["baseline"] > 0
    assert fresh.context() == 2048
    fresh.state = "deployed"


def test_a_second_deploy_changes_nothing_and_asks_the_model_nothing(deployed):
    def work():
        return deployed.started(), deployed.get("/slots")[0]["id_task"]

    before = work()
    result = inv("deploy", "--json").json
    assert (result["changed"], result["last_verdict"]) == (0, "ok")
    assert work() == before


def test_drift_is_shown_mended_and_backed_up(deployed):
    started, file = deployed.started(), "/etc/modules-load.d/nvidia.conf"
    deployed.pve(f"echo mine >> {file}")
    deployed.node(
        "chmod 666 /opt/llama/secrets.env; systemctl disable --now llama-gpu-watchdog.timer"
    )
    preview = inv("deploy", "--diff").out
    assert "- mine" in preview
    assert "mode: 0666 -> 0600" in preview

    inode = deployed.pve(f"stat -c %i {file}")
    result = inv("deploy", "--json").json
    assert (result["changed"], result["verdict"]) == (3, "ok")  # verified, since systemd reloaded
    assert deployed.pve(f"stat -c %i {file}") != inode  # replaced, not rewritten
    assert "mine" in deployed.pve(f"cat /var/lib/llamaops/backups{file}.*")
    assert deployed.started() == started


def test_a_handler_outlives_a_failed_run(deployed, operator):
    odd = "it's $HOME `id` %i"
    tasks = """\
resources:
  - {package: {name: curl}}
  - {file: {path: /root/own/note, content: "{{ note }}"}, notify: count}
  - {command: {argv: [test, -e, /root/go], unless: [test, -e, /root/go]}}
handlers:
  - {name: count, command: {argv: [touch, "/root/own/{{ note }}"]}}
"""
    write(operator.folder / "roles/own/tasks.yml", tasks)
    operator.node |= {"llama_extra_roles": ["own"], "note": odd}
    assert "test -e /root/go: exited 1" in operator("deploy", code=1).err
    assert deployed.node("ls /root/own") == "note\n"

    deployed.node("touch /root/go")
    assert operator("deploy", "--json").json["changed"] == 1
    assert deployed.node(f"cd /root/own; cat note {shlex.quote(odd)}") == odd
    assert operator("deploy", "--json").json["changed"] == 0


def test_a_newer_toolkits_state_is_refused(deployed):
    deployed.node('sed -i \'s/"format": 1/"format": 99/\' /etc/llamaops/node.json')
    assert "a newer llamaops" in inv("deploy", code=2).err
    deployed.node('sed -i \'s/"format": 99/"format": 1/\' /etc/llamaops/node.json')


def test_an_api_key_guards_the_server_and_is_never_shown(deployed, operator):
    key, url = "s3cr3t$'`key\\", "http://127.0.0.1:18089"
    operator.node["llama_api_key_env"] = "KEY"
    shown = "".join(
        operator(*words, env={"KEY": key}).text for words in (["deploy", "--diff"], ["deploy"])
    )
    assert "verified" in shown
    assert inv("probe", "--url", url, "--json", code=1).json["verdict"] == "unauthorized"
    assert "answer alone" in inv("probe", "--url", url, env={"LLAMA_API_KEY": key}).out

    shown += deployed.node(
        "ps axww; journalctl; cat /var/log/llama*; grep -rI '' /var/lib/llamaops /run/llamaops"
    )
    shown += "".join(inv(task).text for task in ("config", "logs", "status", "history"))
    assert "LLAMA_API_KEY: '***'" in shown
    assert "s3cr3t" not in shown
    inv("deploy")
    inv("probe", "--url", url)
