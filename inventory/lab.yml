# The lab that `./inv lab.up` boots on this machine. See docs/lab.md.
all:
  vars:
    ansible_host: 127.0.0.1
    ansible_user: root
    ansible_ssh_private_key_file: ../.lab/id_ed25519
    ansible_ssh_common_args: -F none -o IdentitiesOnly=yes -o UserKnownHostsFile=../.lab/known_hosts
    nvidia_driver_url: http://127.0.0.1:8000/nvidia  # each system has the mirror on its own loopback
    nvidia_toolkit_url: http://127.0.0.1:8000/mirror/toolkit

proxmox:
  hosts:
    pve:
      ansible_port: 22100

llama_nodes:
  hosts:
    lxc1004:
      ansible_port: 22104
      lxc_host: pve
      lxc_vmid: 1004
      lxc_hostname: llama
      llama_profile: lab-small
      llama_image: llama-lab:b9222
      llama_hf_endpoint: http://127.0.0.1:8000  # the hub on the guest's own loopback
      llama_repository: http://127.0.0.1:8000/llama.cpp.git
      llama_dockerfile: lab/Dockerfile.j2
      llama_build_gib: 1
      llama_floor_share: 0.25  # a CPU's speed varies twofold from run to run
      llama_stall_seconds: 30
      llama_drain_seconds: 60
      llama_postboot_delay: 0
      watchdog_interval: 10
      watchdog_probe_interval: 60
      watchdog_webhook_url: http://127.0.0.1:8001/alerts  # kept in the guest's /srv/inbox.jsonl
