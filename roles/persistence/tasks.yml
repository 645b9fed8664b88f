# On the machine that has the card: keep it initialised while no process has it open.
resources:
  - name: NVIDIA's installer brings the daemon, and no unit
    when: lacks_unit
    file:
      path: /etc/systemd/system/nvidia-persistenced.service
      template: systemd/nvidia-persistenced.service.j2

  - name: Run it
    when: lacks_unit
    unit:
      name: nvidia-persistenced.service
