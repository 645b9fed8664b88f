# On the node: what a release needs around it. The release itself (compose.yaml, .env, the image and
# the model) is changed by the agent's transaction, and never by a role.
resources:
  - name: The models' folder
    directory:
      path: "{{ llama_models_dir }}"
      mode: ""  # it may be the operator's own, or a mount of the host's

  # The transaction writes this one too, so that a change that fails leaves the old key.
  - name: The API key
    file:
      path: "{{ llama_dir }}/secrets.env"
      template: env/secrets.env.j2
      mode: "0600"
      show: secret

  - name: The secrets of the operator's own services
    loop: secret_files
    file:
      path: "{{ llama_dir }}/secrets.d/{{ item.name }}"
      content: "{{ item.text }}"
      mode: "0600"
      show: secret
