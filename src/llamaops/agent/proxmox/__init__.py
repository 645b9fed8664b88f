"""The Proxmox host: its NVIDIA device nodes, its containers and their configs."""
