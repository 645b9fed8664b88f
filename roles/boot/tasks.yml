# On the node: the stack starts at boot.
resources:
  - name: The units that start the stack and check its speed
    loop: [llama-compose.service, llama-compose-fallback.service, llama-postboot-restart.service]
    file:
      path: "/etc/systemd/system/{{ item }}"
      template: "systemd/{{ item }}.j2"

  - name: Start the stack at boot
    unit:
      name: llama-compose.service

  - name: Check its speed after each boot
    unit:
      name: llama-postboot-restart.service
      started: false
