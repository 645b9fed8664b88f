"""From a bare Proxmox host to a guarded server."""

import pytest

from tests.sim import nvidia
from tests.sim.world import CONFIG
from tests.support import SAMPLES


@pytest.fixture
def bare(bare_world, inv):
    bare_world.pve.boot()
    inv.node["llama_image"] = None  # so that it is built
    return bare_world


def test_a_preview_and_a_refusal_change_nothing(bare, inv):
    before = bare.files()
    preview = inv("provision", "--diff", "--verbose").out
    assert "blacklist nouveau" in preview
    assert "features: absent -> nesting=1,keyctl=1" in preview
    assert "install the NVIDIA driver 580.178.04" in inv("provision", code=2).err
    for setting, cause in (
        ({"nvidia_driver_version": "590.48.01"}, "it needs 580 or older"),
        ({"nvidia_module_type": "open"}, "needs the proprietary one"),
    ):
        inv.all |= {"nvidia_driver_version": "580.95.05"} | setting
        assert cause in inv("provision", "--yes", code=2).err
    bare.proxmox.container_version = "6.0.9"
    assert "cannot create a Debian 13 container" in inv("provision", "--yes", code=2).err
    assert bare.files() == before


@pytest.mark.full
def test_a_bare_host_ends_in_a_right_answer_though_interrupted(bare, inv):
    boot = bare.pve.boot_id
    assert inv.json("provision", "--yes", code=1)["reboot_needed"]
    assert bare.pve.boot_id == boot
    (finding,) = inv.json("doctor", code=1)["findings"]
    assert finding["message"] == "nouveau is loaded, and holds the card"

    bare.reboot_the_host()
    cut_short = inv.start("provision", "--yes")
    bare.wait_until(lambda: bare.pve.guests and "docker.io" in bare.node.packages)
    bare.pve("pct", "stop", "1004")  # in the middle of a package
    cut_short.result(5)

    assert inv.json("provision", "--yes")["changed"]
    config = bare.pve.disk.read(CONFIG)
    for line in ("unprivileged: 1", "onboot: 1", "startup: order=5,up=20", "dev2: /dev/nvidia-uvm"):
        assert line in config
    assert "operator" in bare.disk.read("/root/.ssh/authorized_keys")
    assert "lxc1004 ssh-ed25519 AAAA1004" in (inv.path.parent / "known_hosts").read_text()
    assert bare.pve.find("nvidia-persistenced")

    assert inv.json("deploy")["verdict"] == "ok"
    assert inv.json("validate-reboot", "--reboot", "host", "--yes")["verdict"] == "ok"
    for words in (["provision"], ["provision", "--check"], ["deploy"]):
        assert inv.json(*words)["changed"] == 0


@pytest.mark.full
def test_a_privileged_guest_is_provisioned_and_survives_a_major_that_moves(bare, inv):
    inv.node["lxc_unprivileged"] = False
    inv("provision", "--yes", "--reboot")
    assert "unprivileged" not in bare.pve.disk.read(CONFIG)
    assert "no-cgroups = true" not in bare.disk.read(nvidia.TOOLKIT_CONFIG)
    inv("deploy")
    bare.card.next_uvm_major = 509  # devN entries follow it
    assert inv.json("validate-reboot", "--reboot", "host", "--yes")["verdict"] == "ok"


def test_an_existing_container_only_grows(world, inv):
    inv.node |= {"lxc_cores": 2, "lxc_memory_mib": 32768, "lxc_disk_gib": 100}
    world.pve.disk.edit(CONFIG, "onboot: 1", "onboot: 0")
    world.pve.disk.edit(CONFIG, "keyctl=1", "fuse=1")
    assert "restart container 1004" in inv("provision", code=2).err

    said = inv("provision", "--yes").out
    assert "keeps its cores of 6" in said
    assert "NVIDIA driver" not in said
    config = world.pve.disk.read(CONFIG)
    for line in ("cores: 6", "memory: 32768", "size=100G", "onboot: 1", "fuse=1,keyctl=1"):
        assert line in config


def test_a_container_or_a_vm_that_is_something_else_is_refused(world, inv):
    world.pve.disk.write("/etc/pve/nodes/pve/qemu-server/200.conf", "name: nas\n")
    before = world.files()
    inv.node["lxc_hostname"] = "other"
    assert "is named llama" in inv("provision", "--yes", code=2).err
    inv.node["lxc_vmid"] = 200
    assert "200 is a virtual machine" in inv("provision", "--yes", code=2).err
    assert world.files() == before


def test_libraries_that_came_from_apt_are_not_overwritten(world, inv):
    nvidia.install_libraries(world.node, "580.82.09")
    world.node.packages["libnvidia-ml1"] = "installed"
    before = world.disk.contents("/usr")
    assert "came from apt" in inv("provision", "--yes", code=2).err
    assert world.disk.contents("/usr") == before


def test_a_driver_that_is_in_use_is_not_replaced(deployed, inv):
    deployed.pve.disk.write(nvidia.module_file(), "version: 590.48.01\nlicense: NVIDIA\n")
    error = inv("provision", "--yes", code=2).err
    assert "while its module is in use" in error
    assert f"llama-server (pid {deployed.server.pid})" in error


def test_init_makes_a_folder_that_works_and_overwrites_nothing(world, inv, tmp_path):
    folder = tmp_path / "new"
    folder.mkdir()
    (folder / "tasks.py").write_text("# mine\n")
    ran = inv("init", "--dir", folder, "--proxmox", "pve", "--address", "lxc1004", "--api-key")
    assert "lxc1004  ok       it answers" in ran.out
    assert (folder / "tasks.py").read_text() == "# mine\n"

    key = (folder / "inventory/secrets/lxc1004.key").read_text().strip()
    preview = inv("deploy", "--diff", "--inventory", folder / "inventory/hosts.yml")
    assert "/opt/llama/secrets.env" in preview.out
    assert key not in ran.text + preview.text


def test_with_nvidias_mount_hook_the_guest_gets_no_libraries(world, inv):
    def resources():
        found = inv.json("provision", "--check")["changes"]
        return [it["resource"] for it in found if it["host"] == "lxc1004"]

    nvidia.install_libraries(world.node, "535.183.01")
    without_the_hook = resources()
    world.pve.disk.append(CONFIG, (SAMPLES / "lxc/mount-hook.conf").read_text().partition("1\n")[2])
    assert any("NVIDIA" in name for name in without_the_hook)
    assert not any("NVIDIA" in name for name in resources())


def test_a_value_that_only_provision_reads_stops_only_provision(world, inv):
    inv.all["nvidia_driver_version"] = "latest"
    inv("deploy")
    assert "nvidia_driver_version must be" in inv("provision", "--yes", code=2).err
