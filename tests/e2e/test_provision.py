"""From a bare Proxmox host to a guarded server."""

import pytest

from lab import control, layout, machine
from tests.support import eventually, inv, start_inv

CONFIG = "/etc/pve/lxc/1004.conf"
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.fixture
def bare(lab):
    control.reset(bare=True)
    lab.spoil()
    return lab


def reboot(lab):
    before = lab.pve(BOOT_ID)
    lab.pve("systemctl reboot", check=False)
    eventually(lambda: lab.pve(BOOT_ID, check=False) not in ("", before))
    machine.wait_for("pve")


def test_a_bare_host_ends_in_a_right_answer_though_interrupted(bare, operator):
    untouched, boot = bare.pve.snapshot(), bare.pve(BOOT_ID)
    preview = inv("provision", "--diff").out
    assert "blacklist nouveau" in preview
    assert "features: absent -> nesting=1,keyctl=1" in preview
    assert "install the NVIDIA driver 580.95.05" in inv("provision", code=2).err
    for setting, cause in (
        ({"nvidia_driver_version": "590.48.01"}, "580 is its last branch"),
        ({"nvidia_module_type": "open"}, "needs the proprietary one"),
    ):
        operator.all |= {"nvidia_driver_version": "580.95.05"} | setting
        assert cause in operator("provision", "--yes", code=2).err
    assert bare.pve.snapshot() == untouched

    first = inv("provision", "--yes", "--json", code=1).json
    assert first["reboot_needed"]
    assert bare.pve(BOOT_ID) == boot
    (finding,) = inv("doctor", "--json", code=1).json["findings"]
    assert (finding["layer"], finding["message"]) == (
        "module",
        "nouveau is loaded, and holds the card",
    )
    reboot(bare)

    cut_short = start_inv("provision", "--yes")
    eventually(lambda: "dpkg" in bare.pve("pct exec 1004 -- pgrep -a dpkg", check=False), 200)
    cut_short.kill()
    cut_short.communicate()
    bare.pve("pct stop 1004")  # in the middle of a package, as at a power cut
    assert "[127.0.0.1]:22104" not in layout.KNOWN_HOSTS.read_text()
    assert inv("provision", "--yes", "--json").json["changed"]

    config = bare.pve(f"cat {CONFIG}")
    for line in ("unprivileged: 1", "onboot: 1", "startup: order=5,up=20", "dev2: /dev/nvidia-uvm"):
        assert line in config
    assert bare.pve("systemctl is-active nvidia-persistenced") == "active\n"
    assert inv("deploy", "--json").json["verdict"] == "ok"
    assert inv("validate-reboot", "--reboot", "host", "--yes", "--json").json["verdict"] == "ok"
    for task in ("provision", "deploy"):
        assert inv(task, "--json").json["changed"] == 0


def test_a_privileged_guest_is_provisioned_and_survives_a_major_that_moves(bare, operator):
    operator.node["lxc_unprivileged"] = False
    operator("provision", "--yes", "--reboot")
    assert "unprivileged" not in bare.pve(f"cat {CONFIG}")
    assert "no-cgroups = true" not in bare.node("cat /etc/nvidia-container-runtime/config.toml")
    operator("deploy")
    bare.fault("major-moved")  # devN entries follow it
    assert (
        operator("validate-reboot", "--reboot", "host", "--yes", "--json").json["verdict"] == "ok"
    )


def test_an_existing_container_only_grows_and_another_is_refused(fresh, operator):
    operator.node |= {"lxc_cores": 2, "lxc_memory_mib": 32768, "lxc_disk_gib": 100}
    fresh.pve("pct set 1004 --onboot 0 --features nesting=1,fuse=1; pct reboot 1004")
    machine.wait_for("lxc1004")
    assert "restart container 1004" in operator("provision", code=2).err
    ran = operator("provision", "--yes")
    assert "keeps its cores of 6" in ran.out
    assert "NVIDIA driver" not in ran.out
    config = fresh.pve(f"cat {CONFIG}")
    for line in (
        "cores: 6",
        "memory: 32768",
        "size=100G",
        "onboot: 1",
        "nesting=1,fuse=1,keyctl=1",
    ):
        assert line in config

    operator.node["lxc_hostname"] = "other"
    assert "is named llama" in operator("provision", "--yes", code=2).err
    fresh.pve.put("/etc/pve/nodes/pve/qemu-server/200.conf", "name: nas\n")
    operator.node["lxc_vmid"] = 200
    assert "200 is a virtual machine" in operator("provision", "--yes", code=2).err
    assert fresh.pve(f"cat {CONFIG}") == config


def test_init_makes_a_folder_that_works_and_overwrites_nothing(fresh, tmp_path):
    flags = ("--proxmox", "pve", "--address", "lxc1004", f"--ssh-args=-F '{layout.SSH_CONFIG}'")
    (tmp_path / "tasks.py").write_text("# mine\n")
    ran = inv("init", "--dir", tmp_path, *flags, "--api-key")
    assert "lxc1004  ok       it answers" in ran.out
    assert (tmp_path / "tasks.py").read_text() == "# mine\n"
    key = (tmp_path / "inventory/secrets/lxc1004.key").read_text().strip()
    preview = inv("deploy", "--diff", "--inventory", tmp_path / "inventory/hosts.yml")
    assert "/opt/llama/secrets.env" in preview.out
    assert key not in ran.text + preview.text
