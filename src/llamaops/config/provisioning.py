"""The plans of `provision`, from the facts of each host."""

import os

from llamaops.agent.errors import refusal
from llamaops.agent.proxmox import sizing
from llamaops.agent.proxmox.config import ContainerConfig
from llamaops.agent.resources.converge import Plan
from llamaops.agent.system.docker_setup import DockerFacts
from llamaops.config import defaults, files, roles
from llamaops.config.docker import docker_packages
from llamaops.config.inventory import Host
from llamaops.remote.target import resolve

# For a new container only.
DEFAULT_SIZES = {"cores": 6, "memory": 24576, "disk": 80}


def hostname(node: Host) -> str:
    return node.settings.lxc_hostname or ".".join(
        _label(it) for it in node.name.split(".") if _label(it)
    )


def _label(part: str) -> str:
    return part.replace("_", "-").replace("+", "-").strip("-")


def sizes(node: Host) -> dict[str, int]:
    """Return the sizes that the inventory sets."""
    given = node.settings
    asked = {"cores": given.lxc_cores, "memory": given.lxc_memory_mib, "disk": given.lxc_disk_gib}
    return {key: size for key, size in asked.items() if size}


def container_options(node: Host, existing: ContainerConfig | None) -> dict[str, str]:
    if existing:
        return sizing.missing_options(existing, sizes(node), node.settings.lxc_startup)
    return _new_container(node)


def for_container(host: Host, node: Host, existing: ContainerConfig | None) -> Plan:
    keys = "" if existing else _ssh_keys(host, node)
    decided = {"options": container_options(node, existing), "ssh_keys": keys}
    return roles.plan(node.folder, ("container",), node.variables | decided)


def for_python(node: Host) -> Plan:
    return roles.plan(node.folder, ("python",), node.variables)


def for_docker(node: Host, found: DockerFacts) -> Plan:
    packages = docker_packages(node, found)
    decided = {"docker_packages": packages, "lacks_docker": bool(packages)}
    return roles.plan(node.folder, ("docker",), node.variables | decided)


def network(node: Host) -> dict[str, str]:
    """Return the properties of net0 that the inventory gives."""
    given = node.settings
    wanted = {"bridge": given.lxc_bridge, "ip": given.lxc_ip, "gw": given.lxc_gateway}
    return {key: str(it) for key, it in (wanted | {"tag": given.lxc_vlan}).items() if it}


def chosen_network(node: Host) -> dict[str, str]:
    """Like `network`, without the defaults, which say nothing about an existing container."""
    usual = {"bridge": defaults.shipped("lxc_bridge"), "ip": defaults.shipped("lxc_ip")}
    return {key: value for key, value in network(node).items() if value != usual.get(key)}


def _new_container(node: Host) -> dict[str, str]:
    given, size = node.settings, DEFAULT_SIZES | sizes(node)
    return {
        "hostname": hostname(node),
        "unprivileged": str(int(given.lxc_unprivileged)),
        "features": "nesting=1,keyctl=1" if given.lxc_unprivileged else "nesting=1",
        "cores": str(size["cores"]),
        "memory": str(size["memory"]),
        "rootfs": f"{given.lxc_storage}:{size['disk']}",
        "net0": ",".join(["name=eth0", *map("=".join, network(node).items())]),
        **({"nameserver": " ".join(given.lxc_nameservers)} if given.lxc_nameservers else {}),
        "onboot": "1",
        **({"startup": given.lxc_startup} if given.lxc_startup else {}),
    }


def _ssh_keys(host: Host, node: Host) -> str:
    """Return the public keys for a new container.

    One that is reached through `pct exec` needs none, but gets the host's, in case it is given an address.
    """
    if named := node.settings.lxc_ssh_public_key_file:
        keys = files.read_text(node.folder.inventory / os.path.expanduser(named), 64)  # noqa: PTH111
        if "PRIVATE KEY" in keys or ("ssh-" not in keys and "ecdsa-" not in keys):
            place = node.written.where("lxc_ssh_public_key_file")
            raise refusal(place, f"{named} is not a public key", "Name its .pub file.")
        return keys
    from llamaops.remote.identities import public_keys

    found = public_keys(resolve((host if node.through_pct else node).target))
    if not found and not node.through_pct:
        hint = "Name one in lxc_ssh_public_key_file, or make one with ssh-keygen."
        raise refusal(node.name, "there is no public SSH key to put in the new container", hint)
    return "".join(f"{key}\n" for key in found)
