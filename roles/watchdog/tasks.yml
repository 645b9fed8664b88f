# On the node: the watchdog.
resources:
  - name: The unit that runs one pass, and the one that runs if that fails
    loop: [llama-gpu-watchdog.service, llama-agent-repair.service]
    file:
      path: "/etc/systemd/system/{{ item }}"
      template: "systemd/{{ item }}.j2"

  - name: Its timer
    file:
      path: /etc/systemd/system/llama-gpu-watchdog.timer
      template: systemd/llama-gpu-watchdog.timer.j2
    notify: reschedule the watchdog

  - name: Enable its timer
    unit:
      name: llama-gpu-watchdog.timer

handlers:
  - name: reschedule the watchdog
    command:
      argv: [systemctl, restart, llama-gpu-watchdog.timer]
