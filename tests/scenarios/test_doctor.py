"""Each fault gives one finding, on its own layer."""

import re
import tarfile

import pytest

from tests.sim import nvidia
from tests.sim.paths import KERNEL
from tests.sim.services import INBOX
from tests.sim.world import CONFIG, LAB_CONFIG
from tests.support import SAMPLES

# As operators have reported it.
RUNC_SAYS = "open sysctl net.ipv4.ip_unprivileged_port_start file: reopen fd 8: permission denied"


@pytest.fixture
def finding(inv):
    def only(layer, words, severity="broken"):
        (found,) = inv.json("doctor", code=1)["findings"]
        assert (found["layer"], found["severity"]) == (layer, severity), found
        assert words in found["message"], found
        return found

    return only


@pytest.fixture
def paused(deployed, inv):
    """So that the watchdog heals nothing before doctor has seen it."""
    inv("watchdog.pause")
    return deployed


def test_a_healthy_node_has_advice_only(deployed, inv):
    findings = inv.json("doctor")["findings"]
    assert {found["severity"] for found in findings} == {"advice"}
    assert [found["layer"] for found in findings] == ["container config", "container"]
    assert "fixed device number" in findings[0]["message"]
    assert "no API key" in findings[1]["message"]
    assert inv.json("doctor", "--before-reboot")["go"]


def test_a_bundle_holds_no_secret(world, inv, tmp_path):
    world.deploy(llama_api_key_command="echo s3cret-key", watchdog_webhook_url=f"{INBOX}/s3cret")
    world.pve.disk.write(CONFIG, f"#root password s3cret\n{LAB_CONFIG}")
    world.disk.append("/opt/llama/.env", "MY_TOKEN=s3cret-too\n")
    inv("doctor", "--bundle", tmp_path / "help.tar.gz")
    with tarfile.open(tmp_path / "help.tar.gz") as archive:
        texts = {entry.name: archive.extractfile(entry).read().decode() for entry in archive}
    assert "unprivileged: 1" in texts["pve/container.conf"]
    assert "tokens per second" in texts["lxc1004/server.log"]
    assert "s3cret" not in "".join(texts.values())
    assert "exists already" in inv("doctor", "--bundle", tmp_path / "help.tar.gz", code=2).err


def test_a_kernel_with_no_module_is_a_no_go(deployed, inv, finding):
    deployed.pve.disk.write("/boot/vmlinuz-6.17.1-2-pve", "")
    assert "dkms autoinstall -k 6.17.1-2-pve" in finding("module", "6.17.1-2-pve", "reboot")["fix"]
    assert "kernel 6.17.1-2-pve will boot next" in inv("status").out
    assert not inv.json("doctor", "--before-reboot", code=1)["go"]
    assert "no-go" in inv("validate-reboot", "--reboot", "host", "--yes", code=2).err
    deployed.pve.disk.write("/etc/kernel/proxmox-boot-pin", f"{KERNEL}\n")
    assert inv.json("doctor", "--before-reboot")["go"]


def test_a_library_mismatch_is_repaired_by_provision(paused, inv, finding):
    nvidia.install_libraries(paused.node, "580.82.09")
    paused.fault("crash")  # and no container starts now
    found = finding("libraries", "libraries are 580.82.09, but the host's module is 580.95.05")
    assert "provision" in found["fix"]
    assert "install the NVIDIA libraries" in inv("provision", code=2).err
    assert inv.json("provision", "--yes")["verdict"] == "ok"


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("version: 590.48.01\nlicense: NVIDIA\n", "it needs 580 or older"),
        ("version: 580.95.05\nlicense: Dual MIT/GPL\n", "the open module cannot drive"),
    ],
)
def test_a_driver_that_does_not_suit_the_card(deployed, finding, module, words):
    deployed.pve.disk.write(nvidia.module_file(), module)
    finding("module", words)


def test_the_card_taken_from_a_running_container(paused, inv, finding):
    paused.server.container.has_lost_the_card = True
    finding("container", "daemon-reload")
    inv("restart")
    inv("doctor")


@pytest.mark.parametrize(
    ("fault", "layer"), [("cpu-fallback", "container"), ("garbage", "answer"), ("slow", "speed")]
)
def test_faults_of_the_server_itself(paused, finding, fault, layer):
    paused.fault(fault)
    finding(layer, fault)


def test_no_cgroups_is_missing(deployed, inv, finding):
    deployed.disk.edit(nvidia.TOOLKIT_CONFIG, "true", "false")
    finding("docker", "no-cgroups")
    inv("provision")
    inv("doctor")


def test_no_new_container_starts(deployed, inv, finding):
    deployed.node.docker.runc_error = RUNC_SAYS
    assert finding("docker", "AppArmor")["where"] == "pve"
    assert inv.json("health")["verdict"] == "ok"


def test_uvm_nodes_that_came_too_late_for_the_guest(deployed, finding):
    deployed.lose_uvm_nodes()
    finding("host nodes", "/dev/nvidia-uvm is missing")
    deployed.pve("nvidia-modprobe", "-u", "-c", "0")
    finding("guest nodes", "an empty file")


def test_a_guest_that_did_not_start_for_lack_of_a_node(bare_world, inv, finding):
    world = bare_world.with_a_guest(re.sub(r"lxc\..*\n", "", LAB_CONFIG))
    inv("deploy", "--yes")
    world.lose_uvm_nodes()
    assert not world.node.is_up
    finding("host nodes", "/dev/nvidia-uvm is missing")
    world.pve("nvidia-modprobe", "-u", "-c", "0")
    finding("guest nodes", "though onboot is set")
    assert inv.json("deploy")["verdict"] == "ok"


def test_a_card_that_has_fallen_off_the_bus(deployed, inv, finding):
    deployed.card.fall_off_the_bus()
    found = finding("card", "GPU is lost")
    assert (found["where"], "Xid" in found["message"]) == ("pve", True)
    assert inv.json("validate-reboot", "--reboot", "host", "--yes")["verdict"] == "ok"


def test_a_moved_major_blocks_a_privileged_guest_until_deploy(bare_world, inv, finding):
    world = bare_world.with_a_guest(LAB_CONFIG.replace("unprivileged: 1\n", ""))
    inv("deploy")
    world.card.next_uvm_major = 509
    world.reboot_the_host()
    assert "devices.allow: c 510:* rwm" in finding("container config", "509:*")["message"]
    assert inv.json("health", code=1)["verdict"] == "gpu-lost"
    assert inv.json("deploy", "--yes")["verdict"] == "ok"


def test_a_node_whose_ssh_fails_is_examined_through_its_host(deployed, inv):
    deployed.node.runs_sshd = False
    result = inv.json("doctor")
    assert result["verdict"] == "ok"
    assert any("SSH fails" in found["message"] for found in result["findings"])


def test_nvidias_mount_hook_in_a_privileged_guest(deployed, inv):
    deployed.pve.disk.write(CONFIG, (SAMPLES / "lxc/mount-hook-privileged.conf").read_text())
    (finding,) = inv.json("doctor", code=1)["findings"]
    assert (finding["layer"], "mount hook" in finding["message"]) == ("container config", True)
