"""A privileged guest, whose device rules the kernel enforces."""

from lab import control
from tests.e2e.harness import CONFIG
from tests.support import SAMPLES


def test_a_moved_major_blocks_it_until_deploy_and_dev_entries_work_too(lab):
    control.reset(privileged=True)
    lab.inv("deploy")
    before = lab.pve(f"cat {CONFIG}")
    control.fault("major-moved")
    assert "not permitted" in lab.node("cat /dev/nvidia-uvm 2>&1", check=False)
    assert lab.inv.json("health", code=1)["verdict"] == "gpu-lost"
    assert "/dev/nvidia-uvm: blocked -> usable" in lab.inv("deploy", "--diff").out
    assert lab.inv.json("deploy", "--yes")["verdict"] == "ok"
    assert "devices.allow: c 509:* rwm" in lab.pve(f"cat {CONFIG}")
    assert lab.pve(f"cat /var/lib/llamaops/backups{CONFIG}.*") == before

    lab.pve("pct shutdown 1004")
    lab.pve.put(CONFIG, (SAMPLES / "lxc/commented-out.conf").read_text())
    assert lab.inv.json("deploy")["verdict"] == "ok"  # starting a stopped guest disrupts nothing
    assert "dev2: /dev/nvidia-uvm,mode=0666" in lab.pve("pct set 1004 --cores 4; pct config 1004")
    assert lab.inv.json("deploy")["changed"] == 0
