# On the Proxmox host: the node's container exists, and has at least what the inventory asks.
resources:
  - name: The container
    container_options:
      vmid: "{{ lxc_vmid }}"
      options: "{{ options }}"
      os_template: "{{ lxc_template }}"
      template_storage: "{{ lxc_template_storage }}"
      ssh_keys: "{{ ssh_keys }}"
