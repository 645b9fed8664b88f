"""`ssh`: the OpenSSH command that opens a shell on a node."""

import shlex

from llamaops.config.inventory import Host, Inventory
from llamaops.remote.target import Target


def ssh_command(inventory: Inventory, node: Host, command: str | None) -> tuple[Target, list[str]]:
    host = inventory.host_of(node) if node.through_pct else None
    target, remote = (host or node).target, command
    if host:
        vmid = str(node.settings.lxc_vmid)
        pct = shlex.join(
            ["pct", "exec", vmid, "--", "sh", "-c", command] if command else ["pct", "enter", vmid]
        )
        remote = f'$([ "$(id -u)" = 0 ] || echo sudo) {pct}'
    options = ["-o", "StrictHostKeyChecking=ask", *([] if command else ["-t"]), *target.options]
    return target, ["ssh", *options, "--", target.destination, *([remote] if remote else [])]
