# On the Proxmox host: the one step in a guest that the agent cannot take, since it needs Python.
resources:
  - name: Python, if the template has none
    command:
      argv:
        - pct
        - exec
        - "{{ lxc_vmid }}"
        - --
        - sh
        - -c
        - >-
          export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8; dpkg --configure -a;
          unfinished=$(dpkg-query --show --showformat='${db:Status-Eflag} ${binary:Package}\n'
          | sed -n 's/^reinstreq //p');
          apt-get update;
          apt-get install --yes --no-install-recommends --reinstall python3 $unfinished
      unless: [pct, exec, "{{ lxc_vmid }}", --, python3, -c, "import ssl"]
      title: Python in the container
