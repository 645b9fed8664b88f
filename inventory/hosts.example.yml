# Copy this to inventory/hosts.yml, and replace what is in <angle brackets>.
# docs/reference.md lists every key.
all:
  vars:
    ansible_user: root

proxmox:
  hosts:
    pve:
      ansible_host: <address or ssh alias of the Proxmox host>

llama_nodes:
  hosts:
    lxc1004:
      ansible_host: <address or ssh alias of the container>  # leave out to go through `pct exec`
      lxc_host: pve  # leave out for a plain Debian machine
      lxc_vmid: 1004
      llama_profile: qwen3.6-mtp  # for the first deploy; then the node's choice stands
