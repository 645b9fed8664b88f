# On the machine that has the card: the modules and device nodes, now and at every boot.
resources:
  - name: Load the modules at boot
    file:
      path: /etc/modules-load.d/nvidia.conf
      template: systemd/modules.conf.j2

  - name: Make the device nodes at boot, before any guest starts
    file:
      path: /etc/systemd/system/nvidia-modprobe-ensure.service
      template: systemd/nvidia-modprobe-ensure.service.j2
    notify: make the device nodes

  - name: Run that unit
    unit:
      name: nvidia-modprobe-ensure.service

  - name: Remake nodes that have gone since, or that have other numbers than the module's
    command:
      argv: [systemctl, restart, nvidia-modprobe-ensure.service]
      devices: "{{ devices }}"

handlers:
  - name: make the device nodes
    command:
      argv: [systemctl, restart, nvidia-modprobe-ensure.service]
