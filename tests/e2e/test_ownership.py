"""The operator's own files, tags and build cache on a real node, and a boot with a damaged agent."""

import tarfile

from lab import control
from tests.e2e.harness import PROFILE
from tests.support import write

AGENT = "/usr/local/sbin/llamaops-agent"
REPOSITORY = "/opt/llama/models/models--lab--lookup-GGUF"
THEIR_BUILD = "FROM llama-lab:b9222\nRUN --network=none echo theirs > /theirs\n"


def test_another_stack_is_refused_after_a_first_deploy_that_was(lab, operator):
    control.reset()
    lab.node.put("/srv/stack/compose.yaml", "services: {mine: {image: mine}}\n")
    operator.profile("small", "MODEL=lab/typo-GGUF:F32")
    operator("deploy", code=2)
    operator.profile("small")
    operator.node["llama_dir"] = "/srv/stack"
    assert "/srv/stack/compose.yaml" in operator("deploy", code=2).err
    assert lab.node("cat /srv/stack/*") == "services: {mine: {image: mine}}\n"


def test_a_boot_with_an_empty_agent_serves_and_sends_an_alert(lab):
    lab.node.put("/etc/motd", "the old motd\n")
    tasks = "resources: [{file: {path: /etc/motd, content: new}}]"
    write(lab.inv.folder / "roles/motd/tasks.yml", tasks)
    lab.inv.node["llama_extra_roles"] = ["motd"]
    lab.inv("deploy")
    lab.node(f"truncate --size 0 {AGENT} && sync")
    assert "is damaged" in lab.inv("doctor", "--before-reboot", code=1).out
    lab.cut_power()
    lab.await_the_server()
    assert "Paris" in lab.chat("What is the capital of France?", 16).read().decode()
    lab.node("systemctl start llama-gpu-watchdog.service", check=False)
    lab.node.wait_until("grep -qs 'damaged agent' /srv/inbox.jsonl")
    lab.node(f"cmp {AGENT} {AGENT}.copy")
    lab.node.wait_until("systemctl is-active llama-compose.service")


def test_a_pull_and_a_bundle_take_nothing_private(lab, tmp_path):
    lab.node.put("/opt/llama/webui.env", "KEY=PRIVATE\n")
    lab.node(
        "curl -s 127.0.0.1:8089/v1/chat/completions -d @-", '{"messages":[{"content":"PRIVATE"}]}'
    )
    assert "webui.env" in lab.inv("sync", "--pull").out
    assert not (lab.inv.folder / "files").exists()
    lab.inv("doctor", "--bundle", tmp_path / "bundle.tgz", code=None)
    with tarfile.open(tmp_path / "bundle.tgz") as archive:
        files = {it.name: archive.extractfile(it).read().decode() for it in archive}
    assert "PRIVATE" in lab.node("docker logs llama-server 2>&1")
    assert "PRIVATE" not in str(files)
    assert "server is listening" in files["lxc1004/server.log"]
    assert "llama-compose.service" in files["lxc1004/journal.txt"]


def test_prune_and_a_purge_leave_what_is_the_operators(lab):
    def build_cache():
        return lab.node("docker buildx du --verbose")

    lab.node("docker build --quiet --tag theirs -", THEIR_BUILD)
    lab.inv("upgrade", "--ref", "master")
    lab.node("docker tag llamaops-server:last-built mine:keep")
    assert "/build-arguments" in build_cache()
    lab.inv("prune", "--yes")
    assert ("/build-arguments" in build_cache(), "/theirs" in build_cache()) == (False, True)

    own = [f"{REPOSITORY}/quant.gguf", "/opt/llama/secrets.d/mine.env", "/opt/llama/webui.env"]
    for path in own:
        lab.node.put(path, PROFILE)
    lab.inv("uninstall", "--purge", "--yes")
    assert sorted(lab.node("find /opt/llama ! -type d").split()) == own
    assert "the old motd" in lab.node("grep -r motd /var/backups/llamaops")
    images = lab.node("docker images --format '{{.Repository}}'").split()
    assert set(images) == {"llama-lab", "mine", "theirs"}
