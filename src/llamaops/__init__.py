"""Deploy and guard llama.cpp servers in Proxmox containers with an NVIDIA GPU."""
