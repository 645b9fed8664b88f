"""Two real guests on one host, each with a card of its own. Then the lab itself goes."""

from pathlib import Path

import pytest
import yaml

from lab import control, layout
from tests.support import inv


@pytest.fixture(scope="module")
def fleet(lab):
    control.reset(fleet=True)
    written = yaml.safe_load(layout.FLEET.read_text())["llama_nodes"]["hosts"]["lxc1005"]
    own = {key: written[key] for key in ("ansible_host", "lxc_vmid", "nvidia_cards")}
    lab.inv.inventory["llama_nodes"]["hosts"]["lxc1005"] = lab.inv.node | own
    return lab


def test_a_deploy_reaches_both_and_each_gets_its_card(fleet):
    nodes = fleet.inv.json("deploy", "--host", "all", "--yes")["nodes"]
    assert {name: it["verdict"] for name, it in nodes.items()} == {"lxc1004": "ok", "lxc1005": "ok"}
    assert fleet.pve("pct exec 1005 -- find /dev -name 'nvidia[0-9]'") == "/dev/nvidia1\n"
    again = fleet.inv.json("deploy", "--host", "all", "--serial", "2")["nodes"]
    assert [node["changed"] for node in again.values()] == [0, 0]


def test_ctrl_c_at_a_question_ends_the_roll(fleet):
    fleet.inv.all["ansible_ssh_common_args"] = "-F none -o UserKnownHostsFile=none-yet"
    answers = {"Trust it?": "\x04"}  # click takes it as it does Ctrl-C
    ran = fleet.inv.at_terminal("restart", "--host", "all", answers=answers)
    assert (ran.code, ran.out.count("Trust it?")) == (1, 1)
    assert "error: interrupted" in ran.out


def test_the_lab_has_no_route_out_and_leaves_nothing_behind(fleet, operator):
    assert "already up" in inv("lab.up").err
    assert "default" not in fleet.pve("ip route") + fleet.node("ip route")
    cgroup = next(Path("/sys/fs/cgroup").glob(f"**/{layout.CGROUP}"))
    pids = [pid for listing in cgroup.rglob("cgroup.procs") for pid in listing.read_text().split()]
    assert len(pids) > 10

    inv("lab.down")
    assert not cgroup.exists()
    assert not [pid for pid in pids if Path(f"/proc/{pid}/ns/mnt").exists()]
    assert str(layout.HOME) not in Path("/proc/mounts").read_text()
    assert "connection refused" in operator("health", code=5).err
