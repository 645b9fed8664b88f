"""The plans of `provision`, from the facts of each host."""

import os

from llamaops.agent.errors import refusal
from llamaops.agent.gpu.nvidia import driver, toolkit
from llamaops.agent.proxmox import sizing
from llamaops.agent.proxmox.config import ContainerConfig
from llamaops.agent.resources.converge import Plan
from llamaops.config import files, roles
from llamaops.config.inventory import Host
from llamaops.remote.target import resolve

# For a new container only.
DEFAULT_SIZES = {"cores": 6, "memory": 24576, "disk": 80}
TOOLKIT_KEY = "/usr/share/keyrings/nvidia-container-toolkit.asc"


def for_driver(host: Host, found: driver.DriverFacts, course: driver.DriverPlan) -> Plan:
    latest = "proxmox-default-headers" if found.is_proxmox else "linux-headers-amd64"
    headers = [latest, found.headers_for(found.kernel)]
    decided = {
        "build_packages": [*headers, "dkms", "build-essential", "curl"] if course.install else [],
        "block_nouveau": bool(course.install) or found.nouveau,
        "install_driver": bool(course.install) and not found.nouveau,
        "module": course.install,
    }
    return roles.plan(host.folder, ("driver",), host.variables | decided)


def for_persistence(host: Host, found: driver.DriverFacts, course: driver.DriverPlan) -> Plan:
    lacks_unit = (found.can_persist or bool(course.install)) and not found.has_persistence
    return roles.plan(host.folder, ("persistence",), host.variables | {"lacks_unit": lacks_unit})


def hostname(node: Host) -> str:
    return node.settings.lxc_hostname or node.name.replace("_", "-").replace("+", "-")


def sizes(node: Host) -> dict[str, int]:
    """Return the sizes that the inventory sets."""
    given = node.settings
    asked = {"cores": given.lxc_cores, "memory": given.lxc_memory_mib, "disk": given.lxc_disk_gib}
    return {key: size for key, size in asked.items() if size}


def for_container(node: Host, existing: ContainerConfig | None) -> Plan:
    if existing:
        options, keys = sizing.missing_options(existing, sizes(node), node.settings.lxc_startup), ""
    else:
        options, keys = _new_container(node), _ssh_keys(node)
    decided = {"options": options, "ssh_keys": keys}
    return roles.plan(node.folder, ("container",), node.variables | decided)


def for_python(node: Host) -> Plan:
    return roles.plan(node.folder, ("python",), node.variables)


def for_guest(node: Host, found: toolkit.GuestFacts, *, in_container: bool) -> Plan:
    theirs = ("docker-compose-plugin",) if found.has_upstream_docker else ()
    sources = node.settings.nvidia_driver_url + node.settings.nvidia_toolkit_url
    is_set = f"grep -Eqs '^ *no-cgroups *= *true' {toolkit.CONFIG}"
    decided = {
        "download_tools": ["curl", *(["ca-certificates"] if "https:" in sources else [])],
        "in_container": in_container,
        "loaded_version": found.module,
        "lacks_toolkit": not found.has_toolkit,
        "toolkit_key": TOOLKIT_KEY,
        "docker_packages": ()
        if found.has_compose
        else theirs or node.settings.llama_docker_packages,
        "no_cgroups": "true" if found.unprivileged else "false",
        "no_cgroups_test": is_set if found.unprivileged else f"! {is_set}",
    }
    return roles.plan(node.folder, ("guest",), node.variables | decided)


def _new_container(node: Host) -> dict[str, str]:
    given, size = node.settings, DEFAULT_SIZES | sizes(node)
    gateway = f",gw={given.lxc_gateway}" if given.lxc_gateway else ""
    return {
        "hostname": hostname(node),
        "unprivileged": str(int(given.lxc_unprivileged)),
        "features": "nesting=1,keyctl=1" if given.lxc_unprivileged else "nesting=1",
        "cores": str(size["cores"]),
        "memory": str(size["memory"]),
        "rootfs": f"{given.lxc_storage}:{size['disk']}",
        "net0": f"name=eth0,bridge={given.lxc_bridge},ip={given.lxc_ip}{gateway}",
        "onboot": "1",
        **({"startup": given.lxc_startup} if given.lxc_startup else {}),
    }


def _ssh_keys(node: Host) -> str:
    """Return the public keys for a new container. One that is reached through `pct exec` needs none."""
    if named := node.settings.lxc_ssh_public_key_file:
        keys = files.read_text(node.folder.inventory / os.path.expanduser(named), 64)  # noqa: PTH111
        if "PRIVATE KEY" in keys or ("ssh-" not in keys and "ecdsa-" not in keys):
            place = node.written.where("lxc_ssh_public_key_file")
            raise refusal(place, f"{named} is not a public key", "Name its .pub file.")
        return keys
    if node.through_pct:
        return ""
    from llamaops.remote.identities import public_keys

    if not (found := public_keys(resolve(node.target))):
        hint = "Name one in lxc_ssh_public_key_file, or make one with ssh-keygen."
        raise refusal(node.name, "there is no public SSH key to put in the new container", hint)
    return "".join(f"{key}\n" for key in found)
