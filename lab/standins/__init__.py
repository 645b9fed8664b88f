"""Programs that run inside the lab in place of Proxmox's, NVIDIA's and the model hub.

They use the standard library alone, and derive what they say from the machine's real state.
"""
