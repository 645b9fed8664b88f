"""The plans that install NVIDIA's driver and container toolkit."""

from llamaops.agent.gpu.nvidia import driver, toolkit
from llamaops.agent.resources.converge import Plan
from llamaops.agent.system.docker_setup import DockerFacts
from llamaops.config import roles
from llamaops.config.docker import docker_packages
from llamaops.config.inventory import Host

TOOLKIT_KEY = "/usr/share/keyrings/nvidia-container-toolkit.asc"


def for_driver(host: Host, found: driver.DriverFacts, driver_plan: driver.DriverPlan) -> Plan:
    installs_now = bool(driver_plan.install) and not driver_plan.reboot
    decided = {
        "build_packages": [*headers(found), "dkms", "build-essential"]
        if driver_plan.install
        else [],
        "block_nouveau": bool(driver_plan.install or found.holder),
        "install_driver": installs_now,
        "module": driver_plan.install,
        "later_kernels": _kernels(found)[1:] if installs_now else [],
    }
    return roles.plan(host.folder, ("driver",), host.variables | decided)


def headers(found: driver.DriverFacts) -> list[str]:
    """List the headers of the kernels that are here, and the packages that bring those of later ones."""
    exact = [found.headers_for(kernel) for kernel in _kernels(found)]
    if not found.is_proxmox:
        return ["linux-headers-amd64", *exact]
    series = (".".join(kernel.split(".")[:2]) for kernel in _kernels(found))
    return list(dict.fromkeys(["proxmox-default-headers", *map(found.headers_for, series), *exact]))


def _kernels(found: driver.DriverFacts) -> list[str]:
    return list(dict.fromkeys((found.kernel, found.next_kernel or found.kernel)))


def for_persistence(host: Host, found: driver.DriverFacts, driver_plan: driver.DriverPlan) -> Plan:
    lacks_unit = (found.can_persist or bool(driver_plan.install)) and not found.has_persistence
    return roles.plan(host.folder, ("persistence",), host.variables | {"lacks_unit": lacks_unit})


def for_guest(node: Host, found: toolkit.GuestFacts, *, in_container: bool) -> Plan:
    docker = DockerFacts(found.has_compose, found.has_upstream_docker, found.docker_runs, 0)
    sources = node.settings.nvidia_driver_url + node.settings.nvidia_toolkit_url
    is_set = f"grep -Eqs '^ *no-cgroups *= *true' {toolkit.CONFIG}"
    decided = {
        "download_tools": ["curl", *(["ca-certificates"] if "https:" in sources else [])],
        "in_container": in_container,
        "loaded_version": found.module,
        "lacks_toolkit": not found.has_toolkit,
        "toolkit_key": TOOLKIT_KEY,
        "docker_packages": docker_packages(node, docker),
        "no_cgroups": "true" if found.unprivileged else "false",
        "no_cgroups_test": is_set if found.unprivileged else f"! {is_set}",
    }
    return roles.plan(node.folder, ("guest",), node.variables | decided)
