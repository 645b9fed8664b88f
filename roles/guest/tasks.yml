# On the node: the GPU libraries, the container toolkit and Docker.
resources:
  - name: What downloads need
    loop: download_tools
    package:
      name: "{{ item }}"

  - name: NVIDIA's libraries, of exactly the loaded module's version
    when: in_container
    driver:
      version: "{{ loaded_version }}"
      url: "{{ nvidia_driver_url }}"

  - name: The toolkit's signing key
    when: lacks_toolkit
    command:
      argv: [curl, --fail, --location, --retry, 3, --retry-connrefused, --max-time, 120,
             --output, "{{ toolkit_key }}", "{{ nvidia_toolkit_url }}/gpgkey"]
      unless: [grep, --quiet, --no-messages, END PGP PUBLIC KEY, "{{ toolkit_key }}"]
      title: "{{ toolkit_key }}"

  - name: Its repository
    when: lacks_toolkit
    file:
      path: /etc/apt/sources.list.d/nvidia-container-toolkit.list
      template: apt/toolkit.list.j2

  - name: The container toolkit, whose hook Docker looks for only when it starts
    when: lacks_toolkit
    package:
      name: nvidia-container-toolkit
    notify: restart Docker

  - name: Docker with Compose
    loop: docker_packages
    package:
      name: "{{ item }}"

  - name: The hook may not edit cgroups in an unprivileged guest, and must elsewhere
    command:
      argv: [nvidia-ctk, config, --in-place, --set, "nvidia-container-cli.no-cgroups={{ no_cgroups }}"]
      unless: [sh, -c, "{{ no_cgroups_test }}"]
      title: "no-cgroups = {{ no_cgroups }}"

  - name: Run Docker
    unit:
      name: docker.service

handlers:
  - name: restart Docker
    command:
      argv: [systemctl, restart, docker.service]
