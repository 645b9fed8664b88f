# On the node: the watchdog.
resources:
  - name: One pass
    file:
      path: /etc/systemd/system/llama-gpu-watchdog.service
      template: systemd/llama-gpu-watchdog.service.j2

  - name: Its schedule
    file:
      path: /etc/systemd/system/llama-gpu-watchdog.timer
      template: systemd/llama-gpu-watchdog.timer.j2
    notify: reschedule the watchdog

  - name: Run it
    unit:
      name: llama-gpu-watchdog.timer

handlers:
  - name: reschedule the watchdog
    command:
      argv: [systemctl, restart, llama-gpu-watchdog.timer]
