# On the node: all that surrounds a release. The release itself (compose.yaml, .env, the image and
# the model) is changed by the agent's transaction, and never by a role.
resources:
  - name: The models' folder
    directory:
      path: "{{ llama_models_dir }}"

  - name: The API key
    file:
      path: "{{ llama_dir }}/secrets.env"
      template: env/secrets.env.j2
      mode: "0600"
      show: secret

  - name: The units that start the stack and check its speed
    loop: [llama-compose.service, llama-postboot-restart.service]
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
