import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.standins import pveconf
from llamaops.agent.gpu.nvidia import devices
from llamaops.agent.proxmox import passthrough
from llamaops.agent.proxmox.config import ContainerConfig
from llamaops.config.files import Folder
from llamaops.config.templates import Templates
from tests.support import CHECKOUT, SAMPLES

DEVICES = tuple(devices.device(path, 510) for path in devices.paths((0,)))
TEMPLATES = Templates(Folder(CHECKOUT / "inventory"))
MOUNT = "lxc.mount.entry: /dev/{0} dev/{0} none bind,optional,create=file"
ALLOW_UVM = "lxc.cgroup2.devices.allow: c 510:* rwm"
ADDED = {
    "reference": [],
    "commented-out": [f"dev{n}: {device.path},mode=0666" for n, device in enumerate(DEVICES)],
    "dev-entries-incomplete": [
        "dev3: /dev/nvidia-uvm,mode=0666",
        "dev5: /dev/nvidia-uvm-tools,mode=0666",
    ],
    "snapshot": [ALLOW_UVM, MOUNT.format("nvidia-uvm"), MOUNT.format("nvidia-uvm-tools")],
    "stale-major-beside-intel": [ALLOW_UVM],
}


def edit(text):
    lacking = passthrough.plan(ContainerConfig(text), DEVICES)
    lines = TEMPLATES.file(f"lxc/{lacking.style}.conf.j2", {"lacking": lacking}).splitlines()
    return lines, ContainerConfig(text).with_lines(lines).text


def rewritten(text):
    return pveconf.write(pveconf.parse(text))


@pytest.mark.parametrize("form", ["lxc", "lxc/rewritten"])
@pytest.mark.parametrize("name", ADDED)
def test_a_sample_gains_its_lines_in_the_live_section_and_nothing_else(form, name):
    before = (SAMPLES / form / f"{name}.conf").read_text()
    lines, after = edit(before)
    assert lines == ADDED[name]
    live, blank, sections = before.partition("\n[")
    assert after == live + "".join(f"{line}\n" for line in lines) + blank + sections
    assert edit(after) == ([], after)
    assert edit(rewritten(after))[0] == []


@pytest.mark.parametrize("name", ADDED)
def test_the_labs_pct_rewrites_as_proxmox_does(name):
    expected = (SAMPLES / f"lxc/rewritten/{name}.conf").read_text()
    assert rewritten((SAMPLES / f"lxc/{name}.conf").read_text()) == expected


@pytest.mark.parametrize(
    ("name", "unused"), [("stale-major-beside-intel", (234,)), ("commented-out", ())]
)
def test_a_dynamic_major_that_the_gpu_does_not_use_is_reported(name, unused):
    config = ContainerConfig((SAMPLES / f"lxc/{name}.conf").read_text())
    assert passthrough.plan(config, DEVICES).unused_majors == unused


@pytest.mark.parametrize(
    ("name", "added"),
    [("targets-outside-dev", ADDED["commented-out"]), ("private-nodes", []), ("mount-hook", [])],
)
def test_what_counts_is_where_a_mount_lands(name, added):
    assert edit((SAMPLES / f"lxc/{name}.conf").read_text())[0] == added


def test_an_index_that_is_pending_is_not_free():
    lines, _ = edit("arch: amd64\n\n[pve:pending]\ndev0: /dev/ttyUSB0\n")
    assert lines[0].startswith("dev1: ")


LINES = [
    "",
    "# dev0: /dev/nvidia0",
    "cores: 6",
    "dev0: /dev/ttyUSB0",
    "dev1: path=/dev/nvidia0,gid=44",
    "dev2: gid=44,/dev/nvidiactl",
    "lxc.cgroup2.devices.allow = c 195:0 rwm",
    "lxc.cgroup2.devices.allow: c 510:* m",
    "lxc.cgroup2.devices.allow:",
    "lxc.mount.entry:",
    ALLOW_UVM,
    MOUNT.format("nvidia0"),
    MOUNT.format("nvidia-uvm"),
    "not a line of a config \udce9",
    "[snap]",
    "[PVE:pending]",
]


@given(st.lists(st.sampled_from(LINES)), st.sampled_from(["", "\n"]))
def test_an_edit_keeps_every_line_and_a_second_changes_nothing(lines, ending):
    before = "\n".join(lines) + ending
    _, after = edit(before)
    kept = iter(after.splitlines())
    assert all(line in kept for line in before.splitlines())
    assert after.partition("[")[2] == before.partition("[")[2]
    assert edit(after) == ([], after)
