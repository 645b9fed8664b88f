# The lab's deploy, for Ansible. `rendered` holds the files that are no plain templates.
- hosts: pve
  gather_facts: false
  vars:
    cards: [0]
    vmids: [1004]
    nvidia_modules: [nvidia, nvidia_uvm, nvidia_modeset, nvidia_drm]
    devices: [nvidia0, nvidiactl, nvidia-uvm, nvidia-uvm-tools]
  tasks:
    - name: Load the modules at boot
      ansible.builtin.template:
        src: "{{ templates }}/systemd/modules.conf.j2"
        dest: /etc/modules-load.d/nvidia.conf
        mode: "0644"
    - name: Make the device nodes at boot
      ansible.builtin.template:
        src: "{{ templates }}/systemd/nvidia-modprobe-ensure.service.j2"
        dest: /etc/systemd/system/nvidia-modprobe-ensure.service
        mode: "0644"
    - name: Run that unit
      ansible.builtin.systemd_service: {name: nvidia-modprobe-ensure.service, enabled: true, state: started}
    - name: Remake lost device nodes
      ansible.builtin.command:
        cmd: systemctl restart nvidia-modprobe-ensure.service
        creates: /dev/nvidia-uvm
    - name: Pass the card through
      ansible.builtin.lineinfile:
        path: /etc/pve/lxc/1004.conf
        line: "lxc.mount.entry: /dev/{{ item }} dev/{{ item }} none bind,optional,create=file"
      loop: "{{ devices }}"
    - name: The container runs
      ansible.builtin.command: lxc-wait --name 1004 --state RUNNING --timeout 0
      changed_when: false
      check_mode: false

- hosts: lxc1004
  gather_facts: false
  vars:
    agent_path: /usr/local/sbin/llamaops-agent
    watchdog_interval: 10
  tasks:
    - name: Folders
      ansible.builtin.file: {path: "{{ item }}", state: directory}
      loop: [/var/lib/llamaops, /opt/llama/models]
    - name: The agent, its settings and the stack
      ansible.builtin.copy:
        src: "{{ rendered }}{{ item.key }}"
        dest: "{{ item.key }}"
        mode: "{{ item.value }}"
      loop: "{{ modes | dict2items }}"
      vars:
        modes:
          /usr/local/sbin/llamaops-agent: "0755"
          /etc/llamaops/node.json: "0644"
          /etc/llamaops/secrets.json: "0600"
          /opt/llama/secrets.env: "0600"
          /opt/llama/compose.yaml: "0644"
          /opt/llama/.env: "0644"
    - name: Profiles
      ansible.builtin.copy:
        src: "{{ rendered }}/opt/llama/configs/"
        dest: /opt/llama/configs/
        mode: "0644"
    - name: Units
      ansible.builtin.template:
        src: "{{ templates }}/systemd/{{ item }}.j2"
        dest: /etc/systemd/system/{{ item }}
        mode: "0644"
      loop:
        - llama-compose.service
        - llama-postboot-restart.service
        - llama-gpu-watchdog.service
        - llama-gpu-watchdog.timer
    - name: Start the stack and the watchdog
      ansible.builtin.systemd_service: {name: "{{ item }}", enabled: true, state: started}
      loop: [llama-compose.service, llama-gpu-watchdog.timer]
    - name: Check the speed after each boot
      ansible.builtin.systemd_service: {name: llama-postboot-restart.service, enabled: true}
    - name: The server runs
      ansible.builtin.command: docker top llama-server
      changed_when: false
      check_mode: false
