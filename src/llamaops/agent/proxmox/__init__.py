"""The Proxmox host: its containers and their configs."""
