"""Deploy and guard llama.cpp servers in Proxmox containers, and verify their answers."""
