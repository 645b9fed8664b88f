# On the node: the agent, and what it needs to work alone.
resources:
  - name: The agent's state
    directory:
      path: "{{ agent_state }}"
      mode: "0700"

  - name: The agent
    file:
      path: "{{ agent_path }}"
      content: "{{ agent_program }}"
      mode: "0755"
      show: checksum

  - name: A copy of it, which repairs it if it is damaged
    file:
      path: "{{ agent_path }}.copy"
      content: "{{ agent_program }}"
      mode: "0755"
      show: checksum

  - name: The agent's settings, which also mark the stack as ours
    file:
      path: "{{ agent_settings_path }}"
      content: "{{ agent_settings }}"

  - name: A copy of them, which the agent reads if they are damaged
    file:
      path: "{{ agent_settings_path }}.copy"
      content: "{{ agent_settings }}"
      show: checksum

  - name: Its secrets
    file:
      path: "{{ agent_secrets_path }}"
      content: "{{ agent_secrets }}"
      mode: "0600"
      show: secret

  - name: A copy of those
    file:
      path: "{{ agent_secrets_path }}.copy"
      content: "{{ agent_secrets }}"
      mode: "0600"
      show: secret
