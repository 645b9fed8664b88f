"""A disposable Proxmox look-alike on one Linux machine. See docs/lab.md."""
