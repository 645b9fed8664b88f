"""A simulated Proxmox host and its guests, in one process and on a fake clock.

The real CLI, operations, codec and agent run on it unchanged. `doors.py` lists what is replaced,
`world.py` is what a test uses, and `tests/contracts/` holds the fakes to the real programs.
"""
