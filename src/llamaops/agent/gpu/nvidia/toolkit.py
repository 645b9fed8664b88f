"""The state of NVIDIA's container toolkit and of Docker on a node."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...system import commands
from ...system.commands import ANY_STATUS, run
from ...system.files import read_text
from . import smi

CONFIG = Path("/etc/nvidia-container-runtime/config.toml")


@dataclass(frozen=True)
class GuestFacts:
    module: str | None  # the version of the loaded kernel module, which a guest can see too
    has_toolkit: bool
    has_compose: bool
    has_upstream_docker: bool  # Docker's own packages, and not the distribution's
    docker_runs: bool
    containers: int  # running
    unprivileged: bool
    no_cgroups: bool


def facts() -> GuestFacts:
    listed = run("docker", "ps", "--quiet", accept=ANY_STATUS)
    return GuestFacts(
        module=smi.module_version(),
        has_toolkit=is_installed(),
        has_compose=not run("docker", "compose", "version", accept=ANY_STATUS).status,
        has_upstream_docker=Path("/var/lib/dpkg/info/docker-ce.list").exists(),
        docker_runs=not listed.status,
        containers=len(listed.out.split()),
        unprivileged=is_unprivileged(),
        no_cgroups=has_no_cgroups(),
    )


def is_installed() -> bool:
    return commands.is_installed("nvidia-container-runtime-hook")


def is_unprivileged() -> bool:
    return Path("/proc/self/uid_map").read_text().split()[:2] != ["0", "0"]


def has_no_cgroups() -> bool:
    return bool(re.search(r"^\s*no-cgroups\s*=\s*true", read_text(CONFIG) or "", re.MULTILINE))
