"""Editing the container's config in /etc/pve."""

import fcntl

import pytest

from tests.sim.world import CONFIG, LAB_CONFIG, STATE
from tests.support import SAMPLES

STALE = LAB_CONFIG.replace("c 510:*", "c 234:*")


@pytest.mark.parametrize("obstacle", ["locked (backup)", "no quorum"])
def test_a_config_that_cannot_be_edited_is_refused(deployed, inv, obstacle):
    deployed.pve.disk.write(CONFIG, STALE if obstacle == "no quorum" else f"lock: backup\n{STALE}")
    if obstacle == "no quorum":
        deployed.proxmox.lose_quorum()
    before = deployed.files()
    assert obstacle in inv("deploy", "--yes", code=2).err
    assert deployed.files() == before


def test_a_config_that_someone_changes_meanwhile_is_refused(deployed, inv):
    disk = deployed.pve.disk
    disk.write(CONFIG, STALE)
    disk("/run/lock/lxc").mkdir()
    with disk("/run/lock/lxc/pve-config-1004.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        deploy = inv.start("deploy", "--yes")
        deployed.wait(5)
        disk.append(CONFIG, "tags: new\n")
    assert "someone else changed it" in deploy.result(2).err
    assert disk.read(CONFIG) == f"{STALE}tags: new\n"


def test_a_privileged_guest_with_a_stale_major_gains_one_line(bare_world, inv):
    stale = (SAMPLES / "lxc/stale-major-beside-intel.conf").read_text()
    snapshot = "\n[before]\narch: amd64\nsnaptime: 1770000000\n"
    pve = bare_world.with_a_guest(stale + snapshot).pve

    preview = inv("deploy", "--diff").out
    assert "device major 234" in preview
    assert "/dev/nvidia-uvm: blocked -> usable" in preview
    inv("deploy", code=2)
    assert pve.disk.read(CONFIG) == stale + snapshot

    assert inv.json("deploy", "--yes")["verdict"] == "ok"
    assert pve.disk.read(CONFIG) == f"{stale}lxc.cgroup2.devices.allow: c 510:* rwm\n{snapshot}"
    assert pve("cat", f"{STATE}/backups{CONFIG}.*") == stale + snapshot


def test_a_stopped_guest_with_no_gpu_gets_dev_entries_and_is_started_unasked(world, inv):
    world.pve("pct", "shutdown", "1004")
    world.pve.disk.write(CONFIG, (SAMPLES / "lxc/commented-out.conf").read_text())
    assert "it is stopped" in inv("deploy", "--check").out
    assert inv.json("deploy")["verdict"] == "ok"
    world.pve("pct", "set", "1004", "--cores", "4")  # Proxmox rewrites the whole file
    assert "dev2: /dev/nvidia-uvm,mode=0666" in world.pve.disk.read(CONFIG)
    assert inv.json("deploy")["changed"] == 0
