# On the node: unattended upgrades. `edits: replace` records each file, so that it can be removed.
resources:
  - name: Their settings
    file:
      path: "{{ upgrade_settings_path }}"
      content: "{{ upgrade_settings }}"
      mode: "0600"
      show: checksum
      edits: replace

  - name: The unit that tries one upgrade
    file:
      path: /etc/systemd/system/llama-auto-upgrade.service
      template: systemd/llama-auto-upgrade.service.j2
      edits: replace

  - name: Its timer
    file:
      path: /etc/systemd/system/llama-auto-upgrade.timer
      template: systemd/llama-auto-upgrade.timer.j2
      edits: replace
    notify: reschedule the upgrades

  - name: Enable its timer
    unit:
      name: llama-auto-upgrade.timer

  - name: The unit that compares a new build's traffic with the old one's
    file:
      path: /etc/systemd/system/llama-auto-upgrade-probation.service
      template: systemd/llama-auto-upgrade-probation.service.j2
      edits: replace

  - name: The timer of that comparison
    file:
      path: /etc/systemd/system/llama-auto-upgrade-probation.timer
      template: systemd/llama-auto-upgrade-probation.timer.j2
      edits: replace

  - name: Enable the timer of that comparison
    unit:
      name: llama-auto-upgrade-probation.timer

handlers:
  - name: reschedule the upgrades
    command:
      argv: [systemctl, restart, llama-auto-upgrade.timer]
