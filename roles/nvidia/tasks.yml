# On the machine that has the card: the modules and device files, now and at every boot.
resources:
  - name: Load the modules at boot
    file:
      path: /etc/modules-load.d/nvidia.conf
      template: systemd/modules.conf.j2

  - name: Create the device files at boot, before any guest starts
    file:
      path: /etc/systemd/system/nvidia-modprobe-ensure.service
      template: systemd/nvidia-modprobe-ensure.service.j2
    notify: make the device nodes

  - name: Run that unit
    unit:
      name: nvidia-modprobe-ensure.service

  - name: Recreate device files that are missing, or whose numbers differ from the module's
    command:
      argv: [systemctl, restart, nvidia-modprobe-ensure.service]
      devices: "{{ devices }}"

handlers:
  - name: make the device nodes
    command:
      argv: [systemctl, restart, nvidia-modprobe-ensure.service]
