"""A hand-built stack's Compose project, as Compose resolves it. Writes nothing."""

import json
import re

from ..images import images
from ..stack import neighbours, server
from ..stack.project import Project
from ..system import dockerd
from ..system.commands import run
from . import plain_container
from .discover import Stack


def read(stack: Stack, env_file: str = "") -> Project:
    """Resolve the project, with its own `.env` or another. A plain container is made into one."""
    if stack.is_plain:
        return Project({"name": stack.project} | _of_plain(stack)[0], stack.service)
    words = (*stack.compose(env_file), "--profile=*", "config", "--format=json")
    document = json.loads(run(*words).out)
    found = (dockerd.container(stack.container) or {}).get("Mounts", ())
    names = {mount["Destination"]: mount.get("Name") for mount in found}
    for mount in document["services"][stack.service].get("volumes", ()):
        # A volume with no name would be left behind with the old container.
        if (
            mount["type"] == "volume"
            and not mount.get("source")
            and (name := names.get(mount["target"]))
        ):
            mount["source"] = name
            document.setdefault("volumes", {})[name] = {"name": name, "external": True}
    if not env_file:
        _use_running_values(document)
    return Project(document, stack.service)


def _use_running_values(document: plain_container.Json) -> None:
    """Correct each service's variables from its container.

    Compose may have taken a value from a unit or a shell, which it cannot see now.
    """
    for name, service in document["services"].items():
        for container in filter(
            None, map(server.named, neighbours.containers(document["name"], name)[:1])
        ):
            variables = service.get("environment", {})
            for key in variables.keys() & container.env.keys():
                variables[key] = container.env[key].replace("$", "$$")


def unset_variables(stack: Stack) -> list[str]:
    """List the variables that the Compose files use, and that `.env` does not set."""
    warnings = "" if stack.is_plain else run(*stack.compose(), "config", "--format=json").err
    return sorted(set(re.findall(r'(\w+)\\?" variable is not set', warnings)))


def left_out(stack: Stack) -> list[str]:
    """List the settings of a plain container that `read` has no place for."""
    return _of_plain(stack)[1] if stack.is_plain else []


def _of_plain(stack: Stack) -> tuple[plain_container.Json, list[str]]:
    image = (images.describe(stack.image_id) or {}).get("Config", {})
    return plain_container.as_compose(
        dockerd.container(stack.container) or {}, image, stack.service
    )
