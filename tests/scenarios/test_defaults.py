"""The defaults are safe, and nothing has to warn of them."""

import shlex

import pytest

from tests.sim.docker import Image
from tests.sim.models import Model
from tests.support import write

GIB = 2**30


def with_a_key(inv, text="the-key\n"):
    write(inv.path.parent / "secrets/node.key", "").write_bytes(
        text if isinstance(text, bytes) else text.encode()
    )
    inv.node["llama_api_key_command"] = ["cat", "secrets/node.key"]


@pytest.mark.parametrize("flags", [(), ("--api-key",), ("--no-api-key",)])
def test_init_makes_a_key_and_says_where_it_is_unless_told_not_to(world, inv, tmp_path, flags):
    said = inv("init", "--dir", tmp_path / "new", "--proxmox", "pve", *flags).out
    file, is_wanted = tmp_path / "new/inventory/secrets/lxc1004.key", flags != ("--no-api-key",)
    assert (file.exists(), f"API key in {file}" in said) == (is_wanted, is_wanted)
    assert ("llama_api_key" in (tmp_path / "new/inventory/hosts.yml").read_text()) == is_wanted


def test_a_first_deploy_prints_no_note_and_a_request_that_reads_the_key(world, inv):
    with_a_key(inv)
    said = world.deploy().out
    assert " note " not in said + inv("switch-profile", "large").out
    words = shlex.split(next(line for line in said.splitlines() if "curl" in line))
    assert words[1].endswith(":8089/v1/chat/completions")
    assert words[3] == "Authorization: Bearer $(head -n 1 inventory/secrets/node.key)"


@pytest.mark.parametrize(
    "text",
    [
        "new\nold\n",
        "# For the rotation.\n\nnew  # since May\nold",
        "\ufeffnew\r\nold\r\n",
        "new\r\nold\r\n".encode("utf-16"),
    ],
)
def test_each_line_of_the_keys_file_is_a_key(world, inv, text):
    with_a_key(inv, text)
    world.deploy()
    assert world.server.api.keys == {"new", "old"}
    assert inv.json("health")["verdict"] == "ok"


def test_with_no_key_only_local_pages_may_call_it_unless_the_profile_chooses(deployed, inv):
    def origins():
        return deployed.server.env.get("LLAMA_ARG_CORS_ORIGINS")

    assert (origins(), bool(deployed.chat(tokens=1))) == ("localhost", True)
    inv.profile("open", "LLAMA_ARG_CORS_ORIGINS=*")
    inv("switch-profile", "open")
    assert origins() == "*"
    inv("switch-profile", "small")
    with_a_key(inv)
    inv("deploy")
    assert origins() is None


@pytest.mark.parametrize(
    "line",
    [
        "EXTRA_ARGS=--tools all",
        "EXTRA_ARGS=--agent",
        "EXTRA_ARGS=--webui_mcp_proxy",
        "LLAMA_ARG_TOOLS=all",
        "LLAMA_ARG_UI_MCP_PROXY=1",
    ],
)
def test_a_profile_cannot_give_strangers_a_shell(deployed, inv, line):
    inv.profile("shell", line)
    inv.group("group", "MODELS=small,shell")
    server = deployed.server
    for name in ("shell", "group"):
        assert "has no API key" in inv("switch-profile", name, code=2).err
    assert deployed.server is server


def test_tools_are_allowed_on_loopback_or_for_as_long_as_there_is_a_key(deployed, inv):
    inv.profile("local", "HOST=127.0.0.1\nEXTRA_ARGS=--tools all")
    inv.profile("shell", "EXTRA_ARGS=--tools all\nLLAMA_ARG_AGENT=false")
    inv("switch-profile", "local")
    with_a_key(inv)
    inv("switch-profile", "shell", code=2)  # the key is not deployed yet
    inv("deploy")
    inv("switch-profile", "shell")
    del inv.node["llama_api_key_command"]
    assert "has no API key" in inv("deploy", "--check", code=2).err


def test_the_operators_compose_file_cannot_switch_them_on_either(deployed, inv):
    text = "services: {llama-server: {environment: {LLAMA_ARG_TOOLS: all}}}"
    write(inv.path.parent / "compose/lxc1004.yaml", text)
    assert "LLAMA_ARG_TOOLS lets any caller" in inv("deploy", code=2).err


def test_a_tunnel_is_named_in_the_plan(world, inv):
    inv.profile("small", "EXTRA_ARGS=--connect")
    assert "--connect opens a tunnel" in inv("deploy", "--check").out


def test_the_model_is_locked_only_where_it_can_be(deployed, inv):
    assert "--mlock" not in deployed.server.argv
    assert inv.json("show-profile", "small")["args"] == deployed.server.container.command
    deployed.disk.append("/opt/llama/configs/large.env", "POLL=1\n")
    inv("sync", "--pull")
    assert "MLOCK" not in (inv.path.parent / "profiles/large.env").read_text()
    inv.node["llama_memlock"] = True
    assert " note " not in inv("deploy", "--yes").out.partition("starting")[2]
    assert "--mlock" in deployed.server.argv


def cache_ram(world):
    return world.server.env.get("LLAMA_ARG_CACHE_RAM")


@pytest.mark.full
def test_the_prompt_cache_gets_what_fit_says_is_left(world, inv):
    world.node.memory = 6 * GIB
    assert " note " not in world.deploy().out
    (part,) = (it for it in inv.json("fit", "small")["parts"] if it["name"] == "prompt cache")
    assert 4096 < int(cache_ram(world)) == part["ram"] // 2**20 < 6144 * 0.9

    server, world.node.memory = world.server, 4 * GIB
    inv.node["watchdog_interval"] = 31
    write(inv.path.parent / "compose/lxc1004.yaml", "# Only a comment.\nservices: {}\n")
    inv("deploy")
    assert (world.server, inv.json("deploy")["changed"]) == (server, 0)
    assert inv.json("sync", "--pull")["changed"] == 0
    assert not inv.json("status")["differences"]
    release = inv.json("status")["release"]
    assert inv.json("restart")["release"] == release
    assert int(limit := cache_ram(world)) < 4096
    world.fault("garbage")
    world.await_alert("ended")
    assert cache_ram(world) == limit

    inv.profile("own", "CACHE_RAM=100")
    inv("switch-profile", "own")
    assert (cache_ram(world), world.server.api.options["--cache-ram"]) == (None, "100")
    world.node.memory = 32 * GIB
    inv("switch-profile", "small")
    assert cache_ram(world) is None


def test_a_limit_in_the_operators_compose_file_stands(world, inv):
    world.node.memory = 6 * GIB
    text = "services: {llama-server: {environment: {LLAMA_ARG_CACHE_RAM: '100'}}}"
    write(inv.path.parent / "compose/lxc1004.yaml", text)
    world.deploy()
    assert cache_ram(world) == "100"


def test_the_models_of_a_router_share_what_is_left(world, inv):
    world.node.memory = 6 * GIB
    world.add_retrieval_profiles()
    inv.profile("second", world.publish("acme/second", Model(weights_mib=500)))
    inv.group("three", "MODELS=small,second,embed")
    world.deploy(llama_profile="three")
    assert 1024 < int(cache_ram(world)) < 3072


def test_unattended_upgrades_that_can_tell_nobody_are_pointed_out(world, inv):
    assert "no alert channel" not in world.deploy(llama_auto_upgrade="daily").out
    del inv.all["watchdog_webhook_url"]
    assert "no alert channel" in inv("deploy").out


def test_the_server_counts_the_cards_as_fit_does_unless_the_profile_chooses(world, inv):
    world.add_a_second_card()
    world.deploy(nvidia_cards=[0, 1])
    assert world.server.env["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
    inv.profile("fastest", "CUDA_DEVICE_ORDER=FASTEST_FIRST")
    inv("switch-profile", "fastest")
    assert world.server.env["CUDA_DEVICE_ORDER"] == "FASTEST_FIRST"


@pytest.mark.full
@pytest.mark.parametrize(
    ("edit", "command"),
    [
        ({"llama_profile": "large"}, "switch-profile large"),
        ({"llama_image": "a/server:2"}, "upgrade --image a/server:2"),
        ({"llama_image": None, "llama_ref": "master"}, "upgrade --ref master"),
    ],
)
def test_an_edit_that_only_a_first_deploy_reads_names_its_command(deployed, inv, edit, command):
    deployed.node.docker.registry["a/server:2"] = Image()
    assert " note " not in inv("deploy").out
    inv.node |= edit
    assert f"run: {command}\n" in inv("deploy").out
    inv(*command.split())
    assert " note " not in inv("deploy").out
