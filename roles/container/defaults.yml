lxc_template: debian-13-standard
lxc_template_storage: local
lxc_storage: local-lvm
lxc_bridge: vmbr0
lxc_ip: dhcp
lxc_startup: order=5,up=20
lxc_unprivileged: true
