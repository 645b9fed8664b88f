"""Editing the container's config on a file system that behaves like /etc/pve."""

from lab import control, machine
from tests.support import SAMPLES, inv

CONFIG = "/etc/pve/lxc/1004.conf"


def test_a_locked_config_is_refused(deployed):
    before = deployed.pve(f"cat {CONFIG}")
    deployed.pve.put(CONFIG, "lock: backup\n" + before.replace("c 510:*", "c 234:*"))
    assert "locked (backup)" in inv("deploy", "--yes", code=2).err
    deployed.pve.put(CONFIG, before)


def test_a_privileged_guest_gains_the_gpu_in_either_style(lab):
    control.reset(privileged=True)
    lab.spoil()
    stale = (SAMPLES / "lxc/stale-major-beside-intel.conf").read_text()
    snapshot = "\n[before]\narch: amd64\nsnaptime: 1770000000\n"
    lab.pve.put(CONFIG, stale + snapshot)
    lab.pve("pct reboot 1004")
    machine.wait_for("lxc1004")

    preview = inv("deploy", "--diff").out
    assert "major 234" in preview
    assert "/dev/nvidia-uvm: blocked -> usable" in preview
    inv("deploy", code=2)
    assert lab.pve(f"cat {CONFIG}") == stale + snapshot
    assert inv("deploy", "--yes", "--json").json["verdict"] == "ok"
    assert lab.pve(f"cat {CONFIG}") == f"{stale}lxc.cgroup2.devices.allow: c 510:* rwm\n{snapshot}"
    assert lab.pve(f"cat /var/lib/llamaops/backups{CONFIG}.*") == stale + snapshot

    lab.pve("pct shutdown 1004")
    lab.pve.put(CONFIG, (SAMPLES / "lxc/commented-out.conf").read_text())
    assert (
        inv("deploy", "--json").json["verdict"] == "ok"
    )  # starting a stopped guest disrupts nothing
    assert "dev2: /dev/nvidia-uvm,mode=0666" in lab.pve("pct set 1004 --cores 4; pct config 1004")
    assert inv("deploy", "--json").json["changed"] == 0


def test_a_config_that_someone_changes_meanwhile_is_refused(deployed):
    before = deployed.pve(f"cat {CONFIG}")
    deployed.pve.put(CONFIG, before.replace("c 510:*", "c 234:*"))
    # Proxmox's lock is held until the agent waits for it, and the config is then edited.
    lock = "/run/lock/lxc/pve-config-1004.lock"
    agents = "pgrep -f llamaops.agent.ready"  # the host sees the guest's too
    waited_for = f"{agents} | xargs -I PID ls -l /proc/PID/fd | grep -q {lock}"
    deployed.pve.put(
        "/run/meanwhile",
        f"for i in $(seq 300); do {waited_for} && break; sleep 0.1; done\n"
        f"echo 'tags: new' >> {CONFIG}\n",
    )
    deployed.pve(f"mkdir -p /run/lock/lxc; systemd-run --collect flock {lock} sh /run/meanwhile")
    assert "someone else changed it" in inv("deploy", "--yes", code=2).err
    assert "510" not in deployed.pve(f"cat {CONFIG}")
    deployed.pve.put(CONFIG, before)
