"""Two real guests on one host, each with a card of its own."""

import socket

import pytest
import yaml

from lab import control, layout
from tests.support import inv_at_terminal


@pytest.fixture
def fleet(lab, operator):
    operator.inventory = yaml.safe_load(layout.FLEET.read_text())
    return lambda *words, **options: operator(*words, "--host", "all", **options)


@pytest.fixture(scope="module", autouse=True)
def _two_guests(lab):
    control.reset(fleet=True)
    lab.spoil()


def second(lab, command):
    return lab.pve(f"pct exec 1005 -- {command}")


def test_a_deploy_rolls_over_both_and_each_gets_its_card(lab, fleet):
    nodes = fleet("deploy", "--yes", "--json").json["nodes"]
    assert {name: node["verdict"] for name, node in nodes.items()} == {
        "lxc1004": "ok",
        "lxc1005": "ok",
    }
    assert second(lab, "find /dev -name 'nvidia[0-9]'") == "/dev/nvidia1\n"
    again = fleet("deploy", "--serial", "2", "--json").json["nodes"]
    assert [node["changed"] for node in again.values()] == [0, 0]


def test_a_profile_that_fails_on_the_first_never_reaches_the_second(lab, fleet, operator):
    def state():
        files = "/opt/llama/.env /opt/llama/configs /var/lib/llamaops/releases"
        return second(lab, f"find {files} -printf '%p %C@\\n'") + second(lab, "docker ps --quiet")

    before = state()
    operator.profile("bad", "SPEC_TYPE=draft-mtp")
    ran = fleet("switch-profile", "bad", "--json", code=3)
    assert ran.json["nodes"]["lxc1005"] == {"ok": False, "skipped": True}
    assert [line.split()[:2] for line in ran.err.splitlines()[-2:]] == [
        ["lxc1004", "rolled"],
        ["lxc1005", "skipped"],
    ]
    assert state() == before
    assert lab.context() == 2048


def test_a_preflight_that_fails_on_the_second_stops_the_first(lab, fleet, operator):
    started = lab.started()
    operator.profile("local", lab.publish("lab/only-here"))
    assert "lxc1005: lab/only-here" in fleet("switch-profile", "local", code=2).err
    assert lab.started() == started


def test_an_unreachable_node_hides_no_other(lab, fleet, operator):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nodes = operator.inventory["llama_nodes"]["hosts"]
        nodes["away"] = {"ansible_port": closed.getsockname()[1]}  # it sorts first
        table = fleet("status", code=5).out.strip().splitlines()
        switched = fleet("switch-profile", "lab-large", "--json", code=5).json["nodes"]
    assert [row.split()[:2] for row in table] == [
        ["NODE", "RESULT"],
        ["away", "unreachable"],
        ["lxc1004", "ok"],
        ["lxc1005", "ok"],
    ]
    assert [node.get("profile") for node in switched.values()] == [None, "lab-large", "lab-large"]


def test_a_proxmox_host_that_is_down_holds_up_no_guest_of_another(fleet, operator):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        operator.inventory["proxmox"]["hosts"]["far"] = {"ansible_port": closed.getsockname()[1]}
        nodes = operator.inventory["llama_nodes"]["hosts"]
        nodes["away"] = nodes["lxc1005"] | {"lxc_host": "far"}  # the same ID, on another host
        ran = fleet("deploy", "--json", code=5)
    assert "far: " in ran.err
    assert {name: node["ok"] for name, node in ran.json["nodes"].items()} == {
        "away": False,
        "lxc1004": True,
        "lxc1005": True,
    }


def test_ctrl_c_at_a_question_ends_the_roll(lab, fleet, operator):
    started = lab.started()
    operator.inventory["all"]["vars"]["ansible_ssh_common_args"] = (
        "-F none -o UserKnownHostsFile=none-yet"
    )
    words = ("restart", "--host", "all", "--inventory", operator.save())
    ran = inv_at_terminal(*words, answers={"Trust it?": "\x04"})  # click takes it as it does Ctrl-C
    assert (ran.code, ran.out.count("Trust it?")) == (1, 1)
    assert "error: interrupted" in ran.out
    assert lab.started() == started
