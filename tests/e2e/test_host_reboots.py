"""Proxmox mounts root's keys only after sshd has started."""

from lab import control


def test_five_reboots_running_pass_though_the_first_logins_are_refused(lab):
    lab.serve()
    control.fault("late-keys")
    for _ in range(5):
        assert lab.inv.json("validate-reboot", "--reboot", "host", "--yes")["verdict"] == "ok"
        assert "[preauth]" in lab.pve("journalctl --boot --unit=ssh")
