"""The lab itself: cut off from the network, and gone without a trace."""

from pathlib import Path

from lab import control, layout
from tests.support import inv


def test_the_lab_has_no_route_out_and_leaves_nothing_behind(lab):
    control.up()
    assert "already up" in inv("lab.up").err
    assert "default" not in lab.pve("ip route") + lab.node("ip route")
    cgroup = next(Path("/sys/fs/cgroup").glob(f"**/{layout.CGROUP}"))
    pids = [pid for listing in cgroup.rglob("cgroup.procs") for pid in listing.read_text().split()]
    assert len(pids) > 10

    lab.spoil()
    inv("lab.down")
    assert not cgroup.exists()
    assert not [pid for pid in pids if Path(f"/proc/{pid}/ns/mnt").exists()]
    assert str(layout.HOME) not in Path("/proc/mounts").read_text()
    assert "connection refused" in inv("health", code=5).err
