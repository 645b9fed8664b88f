"""The functions behind the simpler tasks, and behind the systemd units that run at boot."""
