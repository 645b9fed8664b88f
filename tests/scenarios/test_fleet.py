"""Two guests on one host."""

import pytest

from tests.sim.models import Model
from tests.sim.operator import MODEL
from tests.sim.world import LAB_CONFIG, STATE

ALL = ("--host", "all")


@pytest.fixture
def two_guests(world, inv):
    config = "".join(line for line in LAB_CONFIG.splitlines(True) if not line.startswith("lxc."))
    world.add_guest(1005, config)
    world.publish(MODEL.partition(":")[0], Model(weights_mib=1000))
    inv.nodes["lxc1005"] = inv.node | {"ansible_host": None, "lxc_vmid": 1005, "nvidia_cards": [1]}
    world.second = world.pve.guests["1005"]
    return world


@pytest.fixture
def fleet(two_guests, inv):
    inv("deploy", *ALL, "--yes")
    return two_guests


def test_a_deploy_rolls_over_both_and_each_gets_its_card(two_guests, inv):
    nodes = inv.json("deploy", *ALL, "--yes")["nodes"]
    assert [(name, it["verdict"]) for name, it in nodes.items()] == [
        ("lxc1004", "ok"),
        ("lxc1005", "ok"),
    ]
    assert two_guests.second.disk.glob("/dev/nvidia[0-9]") == ["/dev/nvidia1"]
    again = inv.json("deploy", *ALL, "--serial", "2")["nodes"]
    assert [node["changed"] for node in again.values()] == [0, 0]


def test_a_profile_that_fails_on_the_first_never_reaches_the_second(fleet, inv):
    def second():
        files = fleet.second.disk.contents("/opt/llama", f"{STATE}/releases")
        return files, fleet.second.listeners[8089].process

    before = second()
    inv.profile("bad", "SPEC_TYPE=draft-mtp")
    ran = inv("switch-profile", "bad", *ALL, "--json", code=3)
    assert ran.json["nodes"]["lxc1005"] == {"ok": False, "skipped": True}
    rows = [line.split()[:2] for line in ran.err.splitlines()[-2:]]
    assert rows == [["lxc1004", "rolled"], ["lxc1005", "skipped"]]
    assert (second(), fleet.context) == (before, 2048)


def test_a_preflight_that_fails_on_the_second_stops_the_first(fleet, inv):
    server = fleet.server
    fleet.disk.write("/opt/llama/models/only-here.gguf", Model().file())
    inv.profile("local", "MODEL=only-here.gguf")
    assert (
        "lxc1005: MODEL=/models/only-here.gguf" in inv("switch-profile", "local", *ALL, code=2).err
    )
    assert fleet.server is server
    assert "only the preflight ran" in inv("attach", "--host", "lxc1004", code=2).err


@pytest.mark.full
def test_an_unreachable_node_hides_no_other(fleet, inv):
    inv.nodes["away"] = {"llama_profile": "small"}  # it sorts first
    table = inv("status", *ALL, code=5).out.strip().splitlines()
    rows = [" ".join(row.split()[:2]) for row in table]
    assert rows == ["NODE RESULT", "away unreachable", "lxc1004 ok", "lxc1005 ok"]
    switched = inv.json("switch-profile", "large", *ALL, code=5)["nodes"]
    assert [node.get("profile") for node in switched.values()] == [None, "large", "large"]


def test_a_proxmox_host_that_is_down_holds_up_no_guest_of_another(fleet, inv):
    inv.proxmox["far"] = {"ansible_host": "far"}
    inv.nodes["away"] = inv.nodes["lxc1005"] | {"lxc_host": "far"}  # the same ID, on another host
    ran = inv("deploy", *ALL, "--json", code=5)
    assert "far: " in ran.err
    results = {name: node["ok"] for name, node in ran.json["nodes"].items()}
    assert results == {"away": False, "lxc1004": True, "lxc1005": True}


def test_ctrl_c_at_a_question_ends_the_roll(fleet, inv):
    fleet.lose_uvm_nodes()
    before = fleet.files()
    ran = inv("deploy", *ALL, typed=[], code=1)  # click takes the end of input as it does Ctrl-C
    assert ran.text.count("Go on?") == 1
    assert "error: interrupted" in ran.err
    assert fleet.files() == before
