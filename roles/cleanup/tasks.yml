# On the node: what llamaops wrote for something that the operator has since removed.
resources:
  - name: Profiles that were deleted
    leftovers:
      folder: "{{ llama_dir }}/configs"
      pattern: "*.env"
      keep: "{{ profile_files }}"

  - name: The units of unattended upgrades
    when: upgrades_are_off
    leftovers:
      folder: /etc/systemd/system
      pattern: llama-auto-upgrade*

  - name: Their settings
    when: upgrades_are_off
    leftovers:
      folder: /etc/llamaops
      pattern: upgrades.json
