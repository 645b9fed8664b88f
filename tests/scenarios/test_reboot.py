"""`validate-reboot`, and what runs at boot."""

import pytest

POSTBOOT = "llama-postboot-restart.service"


def test_a_reboot_needs_consent(deployed, inv):
    before = deployed.node.boot_id
    assert "--yes" in inv("validate-reboot", "--reboot", "host", code=2).err
    inv("validate-reboot", "--reboot", "guest", typed=["n"], code=2)
    assert deployed.node.boot_id == before


def test_after_a_host_reboot_the_server_answers_and_nothing_is_restarted(deployed, inv):
    before = {deployed.pve.boot_id, deployed.node.boot_id}
    result = inv.json("validate-reboot", "--reboot", "host", "--yes")
    assert (result["verdict"], result["broken"]) == ("ok", None)
    assert [link["name"] for link in result["links"]][::18] == ["card", "speed"]
    assert not before & {deployed.pve.boot_id, deployed.node.boot_id}
    assert deployed.node.systemd.output(POSTBOOT).startswith("left alone: ok")
    assert [entry["action"] for entry in deployed.history] == ["deploy"]


def test_a_slow_boot_is_cured(deployed, inv):
    def slow_down_the_first():
        deployed.fault("slow")
        stop()

    stop = deployed.at_each_start(slow_down_the_first)
    inv("watchdog.pause")  # or it might be first
    assert inv.json("validate-reboot", "--reboot", "guest", "--yes")["verdict"] == "ok"
    last = deployed.history[-1]
    assert (last["who"], last["action"], last["outcome"]) == ("post-boot check", "restart", "ok")
    assert "it was slow" in last["reason"]


def test_the_server_can_be_restarted_after_every_boot(world, inv):
    world.deploy(llama_postboot_always_restart=True)
    inv("validate-reboot", "--reboot", "guest", "--yes")
    assert (world.history[-1]["who"], world.history[-1]["outcome"]) == ("post-boot check", "ok")


def test_missing_uvm_nodes_are_named_and_repaired_with_consent(deployed, inv):
    deployed.lose_uvm_nodes()
    result = inv.json("validate-reboot", code=1)
    assert (result["verdict"], result["broken"]) == ("gpu-lost", "host device nodes")
    assert "/dev/nvidia-uvm is missing" in result["links"][-1]["detail"]
    assert "an empty file" in inv("health", code=1).out

    assert "restart container 1004" in inv("deploy", code=2).err
    assert deployed.pve.disk.glob("/dev/nvidia-uvm*") == []
    assert inv.json("deploy", "--yes")["verdict"] == "ok"


@pytest.mark.parametrize(
    ("fault", "link"), [("garbage", "answer"), ("slow", "speed"), ("cpu-fallback", "gpu")]
)
def test_a_fault_of_the_server_breaks_its_own_link(deployed, inv, fault, link):
    inv("watchdog.pause")
    deployed.fault(fault)
    result = inv.json("validate-reboot", code=1)
    assert (result["verdict"], result["broken"]) == (fault, link)


def test_a_host_reboot_lists_the_other_guests_and_respects_locks(deployed, inv):
    reboot, config = ("validate-reboot", "--reboot", "host"), "/etc/pve/qemu-server/200.conf"
    before = deployed.pve.boot_id
    deployed.pve.disk.write(config, "name: nas\nlock: backup\n")
    deployed.pve.disk.write("/run/qemu-server/200.pid", "1")
    assert "VM 200 is locked" in inv(*reboot, "--yes", code=2).err
    deployed.pve.disk.write(config, "name: nas\n")
    assert "VM 200 (nas), which does not start at boot" in inv(*reboot, code=2).out

    inv.start("upgrade", "--ref", "master").await_line("building")
    assert "is locked by upgrade" in inv(*reboot, "--yes", code=2).err
    assert deployed.pve.boot_id == before


@pytest.mark.parametrize(("seconds", "code"), [(20, 0), (600, 5)])
def test_roots_keys_may_appear_a_while_after_sshd(deployed, inv, seconds, code):
    deployed.pve.on_boot.append(
        lambda: setattr(deployed.pve, "has_keys_from", deployed.now + seconds)
    )
    ran = inv("validate-reboot", "--reboot", "host", "--yes", code=code)
    assert ("accepts none of your keys" in ran.err) is bool(code)


def test_a_hibernated_vm_does_not_block_a_reboot(deployed, inv):
    deployed.pve.disk.write("/etc/pve/qemu-server/200.conf", "name: nas\nlock: suspended\n")
    assert inv.json("validate-reboot", "--reboot", "host", "--yes")["verdict"] == "ok"
