"""Each fault below the server gives one finding, on its own layer."""

import tarfile

import pytest

from lab import control
from tests.support import inv

CONFIG = "/etc/pve/lxc/1004.conf"
MODULE = "/lib/modules/$(uname -r)/updates/dkms/nvidia.ko"
# As operators have reported them. The lab has no AppArmor, and no systemd that takes a card away.
RUNC_SAYS = "open sysctl net.ipv4.ip_unprivileged_port_start file: reopen fd 8: permission denied"
BROKEN_RUNC = f"""#!/bin/sh
case "$*" in *" create "*) ;; *) exec /usr/bin/runc.real "$@";; esac
while [ "$1" != --log ]; do shift; done
echo '{{"level": "error", "msg": "{RUNC_SAYS}"}}' > "$2"
exit 1
"""
NVML_SAYS = "Failed to initialize NVML: Unknown Error"


def finding(layer, words, severity="broken"):
    (found,) = inv("doctor", "--json", code=1).json["findings"]
    assert (found["layer"], found["severity"]) == (layer, severity), found
    assert words in found["message"], found
    return found


@pytest.fixture
def paused(deployed):
    """So that the watchdog mends nothing before doctor has seen it."""
    inv("watchdog.pause")
    yield deployed
    if deployed.state == "deployed":
        inv("watchdog.resume")


def test_a_healthy_lab_has_advice_only_and_a_bundle_with_no_secret(deployed, operator, tmp_path):
    findings = inv("doctor", "--json").json["findings"]
    assert {found["severity"] for found in findings} == {"advice"}
    assert [found["layer"] for found in findings] == ["container config", "container"]
    assert "fixed major" in findings[0]["message"]
    assert "no API key" in findings[1]["message"]
    assert inv("doctor", "--before-reboot", "--json").json["go"]

    operator.node["llama_api_key_command"] = "echo s3cret-key"
    operator.node["watchdog_webhook_url"] = "http://127.0.0.1:8001/s3cret-hook"
    operator("deploy")
    config = deployed.pve(f"cat {CONFIG}")
    deployed.pve.put(CONFIG, f"#root password s3cret\n{config}")
    deployed.node("echo MY_TOKEN=s3cret-too >> /opt/llama/.env")
    operator("doctor", "--bundle", tmp_path / "help.tar.gz")
    with tarfile.open(tmp_path / "help.tar.gz") as archive:
        texts = {entry.name: archive.extractfile(entry).read().decode() for entry in archive}
    assert "unprivileged: 1" in texts["pve/container.conf"]
    assert "tokens per second" in texts["lxc1004/server.log"]
    assert "s3cret" not in "".join(texts.values())
    assert "exists already" in operator("doctor", "--bundle", tmp_path / "help.tar.gz", code=2).err
    deployed.pve.put(CONFIG, config)
    inv("deploy", "--force")


def test_h4_a_kernel_with_no_module_is_a_no_go(deployed):
    deployed.pve("touch /boot/vmlinuz-99.0.1-2-pve")
    assert "dkms autoinstall -k 99.0.1-2-pve" in finding("module", "99.0.1-2-pve", "reboot")["fix"]
    assert not inv("doctor", "--before-reboot", "--json", code=1).json["go"]
    assert "no-go" in inv("validate-reboot", "--reboot", "host", "--yes", code=2).err

    deployed.pve("mkdir -p /etc/kernel; uname -r > /etc/kernel/proxmox-boot-pin")
    assert inv("doctor", "--before-reboot", "--json").json["go"]
    deployed.pve("rm /boot/vmlinuz-99* /etc/kernel/proxmox-boot-pin")


def test_a_reboot_lists_the_other_guests_and_respects_locks(deployed):
    machine_config = "/etc/pve/qemu-server/200.conf"
    deployed.pve.put(machine_config, "name: nas\nlock: backup\n")
    deployed.pve.put("/run/qemu-server/200.pid", "1")
    assert "VM 200 is locked" in inv("validate-reboot", "--reboot", "host", "--yes", code=2).err
    deployed.pve.put(machine_config, "name: nas\n")
    asked = inv("validate-reboot", "--reboot", "host", code=2)
    assert "VM 200 (nas), which does not start at boot" in asked.out
    deployed.pve("rm -r /etc/pve/qemu-server /run/qemu-server")

    deployed.node("systemd-run --collect --unit=holder flock /run/llamaops/change.lock sleep 60")
    assert "is locked by" in inv("validate-reboot", "--reboot", "host", "--yes", code=2).err
    deployed.node("systemctl stop holder")


def test_h5_a_library_mismatch_is_repaired_by_provision(paused):
    paused.fault("driver-mismatch")
    paused.fault("crash")  # and no container starts now
    found = finding("libraries", "libraries are 580.82.09, and the host's module is 580.95.05")
    assert "provision" in found["fix"]
    assert "install the NVIDIA libraries" in inv("provision", code=2).err
    assert inv("provision", "--yes", "--json").json["verdict"] == "ok"


def test_h7_a_driver_that_does_not_suit_the_card(deployed):
    good = deployed.pve(f"cat {MODULE}")
    for module, words in (
        ("version: 590.48.01\nlicense: NVIDIA\n", "580 is its last branch"),
        ("version: 580.95.05\nlicense: Dual MIT/GPL\n", "the open module cannot drive"),
    ):
        deployed.pve(f"cat > {MODULE}", module)
        finding("module", words)
    deployed.pve(f"cat > {MODULE}", good)


def test_d1_the_card_taken_from_a_running_container(paused):
    paused.node.put("/run/nvidia-smi", f"#!/bin/sh\necho '{NVML_SAYS}'; exit 255\n")
    paused.node("chmod +x /run/nvidia-smi; docker cp /run/nvidia-smi llama-server:/usr/bin/")
    finding("container", "daemon-reload")
    inv("restart")


@pytest.mark.parametrize(("fault", "layer"), [("cpu-fallback", "container"), ("garbage", "answer")])
def test_d2_and_faults_of_the_server_itself(paused, fault, layer):
    paused.fault(fault)
    finding(layer, fault)
    inv("restart")


def test_d3_no_cgroups_is_missing(deployed):
    deployed.node("nvidia-ctk config --in-place --set nvidia-container-cli.no-cgroups=false")
    finding("docker", "no-cgroups")
    inv("provision")
    inv("doctor")


def test_d4_no_new_container_starts(deployed):
    deployed.node.put("/run/runc", BROKEN_RUNC)
    deployed.node("r=$(command -v runc); mv $r /usr/bin/runc.real; install /run/runc $r")
    assert finding("docker", "AppArmor")["where"] == "pve"
    assert inv("health", "--json").json["verdict"] == "ok"
    deployed.node("mv /usr/bin/runc.real $(command -v runc)")


def test_h1_h2_and_h6(deployed):
    deployed.spoil()
    deployed.fault("uvm-missing")
    finding("host nodes", "/dev/nvidia-uvm is missing")
    deployed.pve("nvidia-modprobe -u -c 0")
    finding("guest nodes", "an empty file")

    raw = deployed.pve(f"grep -v ^lxc {CONFIG}")
    nodes = ("nvidia0", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
    deployed.pve.put(
        CONFIG, raw + "".join(f"dev{n}: /dev/{node},mode=0666\n" for n, node in enumerate(nodes))
    )
    deployed.fault("uvm-missing")
    assert "stopped" in deployed.pve("pct status 1004")
    finding("host nodes", "/dev/nvidia-uvm is missing")
    deployed.pve("nvidia-modprobe -u -c 0")
    finding("guest nodes", "though onboot is set")
    assert inv("deploy", "--json").json["verdict"] == "ok"

    deployed.fault("gpu-off-bus")
    assert finding("card", "GPU is lost")["where"] == "pve"
    assert inv("validate-reboot", "--reboot", "host", "--yes", "--json").json["verdict"] == "ok"


def test_h3_a_moved_major_blocks_a_privileged_guest_until_deploy(lab):
    control.reset(privileged=True)
    lab.spoil()
    inv("deploy")
    lab.fault("major-moved")
    assert "not permitted" in lab.node("cat /dev/nvidia-uvm 2>&1", check=False)
    assert "devices.allow: c 510:* rwm" in finding("container config", "509:*")["message"]
    assert inv("health", "--json", code=1).json["verdict"] == "gpu-lost"
    assert inv("deploy", "--yes", "--json").json["verdict"] == "ok"
