# On the machine that has the card. With no monitor, amdgpu suspends an idle card after a few
# seconds, and moves its model into the host's RAM.
resources:
  - name: Keep the card awake from each boot
    file:
      path: /etc/udev/rules.d/70-llamaops-amdgpu.rules
      template: udev/amdgpu.rules.j2

  - name: And now
    loop: power_controls
    command:
      argv: [sh, -c, "echo on > {{ item }}"]
      unless: [sh, -c, "! grep -qs auto {{ item }}"]
      title: "{{ item }} = on"
