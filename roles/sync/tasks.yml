# On the node: the files that both sides may edit. `sync` applies this role alone.
resources:
  - name: Every profile, ready to be copied over .env
    loop: profiles
    file:
      path: "{{ llama_dir }}/configs/{{ item.name }}.env"
      content: "{{ item.env }}"
      edits: "{{ edits }}"

  - name: The operator's own files
    loop: extra_files
    file:
      path: "{{ llama_dir }}/{{ item.path }}"
      content: "{{ item.text }}"
      mode: "{{ item.mode }}"
      show: "{{ item.show }}"
      edits: "{{ edits }}"
