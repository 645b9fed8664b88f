# On the node: the watchdog.
resources:
  - name: The unit that runs one pass
    file:
      path: /etc/systemd/system/llama-gpu-watchdog.service
      template: systemd/llama-gpu-watchdog.service.j2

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
