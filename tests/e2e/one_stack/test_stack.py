"""What a deploy leaves on the hosts, seen by testinfra and by the programs that read it."""

import json
import shlex

import pytest
import testinfra

from lab import layout
from llamaops.config import profiles
from llamaops.config.files import Folder
from llamaops.config.templates import Templates
from tests.e2e.harness import URL
from tests.support import CHECKOUT, SAMPLES, SHIPPED_PROFILES, inv

FOLDER = Folder(CHECKOUT / "inventory")
DEVICES = ["/dev/nvidia0", "/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"]
NODE_UNITS = [
    "llama-compose.service",
    "llama-postboot-restart.service",
    "llama-gpu-watchdog.service",
    "llama-gpu-watchdog.timer",
]


def infra(name):
    return testinfra.get_host(f"ssh://{name}?controlpersist=0", ssh_config=str(layout.SSH_CONFIG))


def test_the_proxmox_host(serving):
    pve = infra("pve")
    modules = pve.file("/etc/modules-load.d/nvidia.conf")
    assert modules.content_string.splitlines()[1:] == [
        "nvidia",
        "nvidia_uvm",
        "nvidia_modeset",
        "nvidia_drm",
    ]
    assert (modules.mode, modules.user) == (0o644, "root")
    unit = pve.service("nvidia-modprobe-ensure")
    assert unit.is_enabled
    assert unit.is_running
    assert {"pve-guests.service", "pve-container@1004.service"} <= set(
        unit.systemd_properties["Before"].split()
    )


def test_the_node(serving):
    node = infra("lxc1004")
    modes = {
        "/opt/llama/compose.yaml": 0o644,
        "/opt/llama/.env": 0o644,
        "/opt/llama/configs/qwen3.6-mtp.env": 0o644,
        "/opt/llama/secrets.env": 0o600,
        "/usr/local/sbin/llamaops-agent": 0o755,
        "/var/lib/llamaops": 0o700,
    }
    assert {path: node.file(path).mode for path in modes} == modes
    assert node.service("llama-postboot-restart").is_enabled
    for name in ("llama-compose", "llama-gpu-watchdog.timer"):
        assert node.service(name).is_enabled
        assert node.service(name).is_running
    assert node.socket("tcp://0.0.0.0:8089").is_listening


def test_the_device_nodes_have_the_hosts_numbers_at_every_level(serving):
    stat = f"stat -c '%F %t:%T' {' '.join(DEVICES)}"
    on_host = infra("pve").check_output(stat)
    assert on_host.count("character special file") == 4
    assert infra("lxc1004").check_output(stat) == on_host
    inside = f"chroot /proc/{serving.container()['State']['Pid']}/root"
    assert infra("lxc1004").run(f"{inside} sh -c 'test -c /dev/nvidia-uvm'").succeeded


def test_systemd_accepts_every_unit(serving):
    verify = "systemd-analyze verify --recursive-errors=no --man=no"
    assert serving.pve(f"{verify} nvidia-modprobe-ensure.service 2>&1") == ""
    assert serving.node(f"{verify} {' '.join(NODE_UNITS)} 2>&1") == ""


def test_the_container(serving):
    container = serving.container()
    host = container["HostConfig"]
    assert host["Init"]
    assert host["RestartPolicy"]["Name"] == "on-failure"
    assert host["DeviceRequests"][0]["Driver"] == "nvidia"
    assert [device["PathOnHost"] for device in host["Devices"]] == DEVICES
    assert host["LogConfig"]["Config"] == {"max-file": "3", "max-size": "10m"}
    check = shlex.join(container["Config"]["Healthcheck"]["Test"][1:])
    assert json.loads(serving.node(f"docker exec llama-server {check}")) == {"status": "ok"}


def composed(lab, env):
    """The arguments that the node's Compose file makes of a .env."""
    lab.node.put("/run/trial/.env", env)
    copy = "cp /opt/llama/compose.yaml /opt/llama/secrets.env /run/trial; cd /run/trial"
    output = lab.node(
        f"{copy}; docker compose config --format json 2>&1"
    )  # a warning would spoil it
    return [
        word.replace("$$", "$")
        for word in json.loads(output)["services"]["llama-server"]["command"]
    ]


@pytest.mark.parametrize("name", SHIPPED_PROFILES)
def test_compose_and_the_real_server_take_each_shipped_profile(serving, name):
    args = composed(serving, serving.node(f"cat /opt/llama/configs/{name}.env"))
    assert args == profiles.named(FOLDER, name).with_defaults({"MLOCK_FLAG": ""}).args
    devices = " ".join(f"--device {path}" for path in DEVICES)
    parse = f"docker run --rm --network none {devices} llama-lab:b9222 {shlex.join(args)} --version 2>&1"
    assert "built with" in serving.node(parse)


@pytest.mark.parametrize("name", ["hand-edited", "experts-on-gpu"])
def test_a_sample_has_the_same_arguments_on_the_node(serving, name):
    profile = profiles.read(SAMPLES / f"profiles/{name}.env")
    assert composed(serving, profile.env(Templates(FOLDER))) == profile.args


def test_an_operators_text_stays_text(serving, tmp_path):
    (tmp_path / "odd.env").write_text(r"""
MODEL=/models/my `model` é.gguf
CPUMOE='blk\.(1[0-9]|2)\.ffn_.*_exps$=CPU'
ALIAS='a "b" ${HOME} $(id); %i # |'
EXTRA_ARGS="--chat-template-kwargs '{\"a\": \"\$x }\"}' -r \"it's\" -r ''"
""")
    profile = profiles.read(tmp_path / "odd.env")
    assert profile.args[-6:] == ["--chat-template-kwargs", '{"a": "$x }"}', "-r", "it's", "-r", ""]
    assert composed(serving, profile.env(Templates(FOLDER))) == profile.args


def test_an_api_key_guards_the_server_and_is_in_no_process_list_or_log(serving, operator):
    key = "s3cr3t$'`key\\"
    operator.node["llama_api_key_env"] = "KEY"
    shown = operator("deploy", env={"KEY": key}).text
    assert inv("probe", "--url", URL, "--json", code=1).json["verdict"] == "unauthorized"
    assert "answer alone" in inv("probe", "--url", URL, env={"LLAMA_API_KEY": key}).out

    serving.run_the_watchdog()
    files = "grep -rI '' /var/lib/llamaops /run/llamaops /var/log"
    shown += serving.node(f"ps axww; journalctl; {files}") + operator("config").text
    assert "LLAMA_API_KEY: '***'" in shown
    assert "s3cr3t" not in shown
    serving.inv("deploy", "--yes")
