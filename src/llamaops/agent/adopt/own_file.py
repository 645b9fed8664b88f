"""Making the operator's own Compose file from a hand-built project. Pure.

It holds everything that a profile cannot. Whatever is left out of it is named.
"""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from ..gpu.kind import OVERRIDE, Gpu
from ..profile.command import DERIVED
from ..profile.keys import KEYS, PASSED_THROUGH
from ..profile.types import MODELS_MOUNT
from ..stack import safe_text
from ..stack.project import Project, Service
from ..stack.release_files import SECRETS_FOLDER

MOVED_MODELS = "/mnt/models"  # for a mount that is in the way of ours
SHARED_FILE = "volumes-and-networks.yaml"
STOPPED_PROFILE = "stopped"
IN_THE_RELEASE = ("image", "command", "entrypoint", "env_file", "profiles")
# The server's settings that give way, and what takes their place.
REPLACED = {
    "build": "the image stays as it was built, and `upgrade` builds another",
    "pull_policy": "`upgrade` and `rebuild` pull images",
    "restart": "Docker restarts it after a crash, and systemd starts it at boot",
    "container_name": "the container is llama-server; on its networks the old name still works",
    "init": "it always has an init process",
    "tty": "the watchdog needs a plain log",
    "stdin_open": "the server reads no input",
}
_OUR_VARIABLES = ("LLAMA_CACHE", "LLAMA_OFFLINE", "LLAMA_API_KEY")


@dataclass(frozen=True)
class OwnFile:
    document: dict[str, Any] = field(repr=False)
    secrets: dict[str, dict[str, str]] = field(repr=False)  # the variables of each service
    changes: list[str]
    # Compose files, by their names, for the other settings that may hold a secret.
    private: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)


def make(
    project: Project,
    container: str,
    folder: str,
    models_dir: str,
    mounts: dict[str, str],
    running: set[str],
    gpu: Gpu,
    known_secrets: Collection[str] = (),
) -> OwnFile:
    """Convert a project. `mounts` are the server's, and `running` names the other services that run."""
    # Compose has already copied each x- block to where it is used, with any secret in it.
    blocks = copy.deepcopy(project.document).items()
    document = {key: it for key, it in blocks if it and not key.startswith("x-")}
    made, services = OwnFile(document, {}, []), document["services"]
    services[project.service] = _server(services[project.service], container, gpu, made)
    _move_mounts(services[project.service], mounts, models_dir, made)
    for name, service in services.items():
        _set_secrets_aside(name, service, made, known_secrets)
        for key in [key for key, value in service.items() if value is None]:
            del service[key]
        for mount in service.get("volumes", ()):
            if mount["type"] == "bind" and PurePosixPath(mount["source"]).is_relative_to(folder):
                mount["source"] = f"./{PurePosixPath(mount['source']).relative_to(folder)}"
        if name in running:
            service.pop("profiles", None)
        elif name != project.service and not service.get("profiles"):
            service["profiles"] = [STOPPED_PROFILE]
            made.changes.append(f"the service {name} is not running, so deploy does not start it")
    for name, service in services.items():  # Compose refuses to depend on a service that is off
        needed = service.get("depends_on", {})
        for other in (
            it for it in needed if services[it].get("profiles") and not service.get("profiles")
        ):
            needed[other]["required"] = False
            made.changes.append(f"{name} no longer requires {other}")
    _set_shared_secrets_aside(made)
    return made


def is_carried_by_the_profile(variable: str) -> bool:
    return variable.startswith(PASSED_THROUGH) or variable in (*KEYS, *DERIVED, *_OUR_VARIABLES)


def is_moved(target: str, mounts: dict[str, str], models_dir: str) -> bool:
    """Return whether a path in the old container is where our own models mount will be."""
    return (
        PurePosixPath(target).is_relative_to(MODELS_MOUNT)
        and mounts.get(MODELS_MOUNT) != models_dir
    )


def _server(old: Service, container: str, gpu: Gpu, made: OwnFile) -> Service:
    new = {key: it for key, it in old.items() if key not in (*IN_THE_RELEASE, *REPLACED)}
    ours = {"restart": "on-failure", "init": True, "container_name": "llama-server"}
    for key, value in ({"container_name": container} | old).items():
        if key in REPLACED and value and value != ours.get(key):
            shown = f" ({value})" if isinstance(value, str) else ""
            made.changes.append(f"{key}{shown} is not kept: {REPLACED[key]}")
    if needed := old.get("depends_on"):
        made.changes.append(f"the server no longer waits for {', '.join(needed)} before it starts")
    variables = new.pop("environment", {}).items()
    new["environment"] = {name: it for name, it in variables if not is_carried_by_the_profile(name)}
    for name, network in new.get("networks", {}).items():
        aliases = dict.fromkeys([*(network or {}).get("aliases", ()), container])
        new["networks"][name] = (network or {}) | {"aliases": list(aliases)}
    devices = new.get("devices", [])
    new["devices"] = [it for it in devices if device_path(it) not in gpu.devices]
    if gpu.keep_choice_of_cards(new):
        new["devices"] = {OVERRIDE: devices}  # or our list would add the other cards
    return {key: it for key, it in new.items() if it not in ({}, [])}


def device_path(device: str | dict[str, str]) -> str:
    """Return a device's path on the node. Newer versions of Compose give a mapping."""
    return device.partition(":")[0] if isinstance(device, str) else device["source"]


def _move_mounts(service: Service, mounts: dict[str, str], models_dir: str, made: OwnFile) -> None:
    for mount in service.get("volumes", ()):
        if is_moved(target := mount["target"], mounts, models_dir):
            mount["target"] = target.replace(MODELS_MOUNT, MOVED_MODELS, 1)
            made.changes.append(f"the mount at {target} moves to {mount['target']}")


def _set_secrets_aside(name: str, service: Service, made: OwnFile, known: Collection[str]) -> None:
    """Move what could be a secret to files that git ignores.

    Compose has already read each env_file into `environment`.
    """
    service.pop("env_file", None)
    if variables := _take_unsafe(service, "environment", known):
        made.secrets[name] = {key: it.replace("$$", "$") for key, it in variables.items()}
        service["env_file"] = [f"{SECRETS_FOLDER}/{name}.env"]
    if private := {key: it for key in list(service) if (it := _take_unsafe(service, key, known))}:
        made.private[f"{name}.yaml"] = {"services": {name: private}}
        service["extends"] = {"file": f"{SECRETS_FOLDER}/{name}.yaml", "service": name}


def _take_unsafe(service: Service, key: str, known: Collection[str]) -> Any:
    """Remove a setting that is not known to be safe, and return it. Of a mapping, take only a part."""

    def is_unsafe(value: object) -> bool:
        has_secret = key not in safe_text.SAFE_SETTINGS and any(it in str(value) for it in known)
        return has_secret or safe_text.setting(key, value) != value

    if key not in ("environment", "labels"):
        return service.pop(key) if is_unsafe(service[key]) else None
    entries = service.get(key) or {}
    taken = {name: entries.pop(name) for name, it in [*entries.items()] if is_unsafe({name: it})}
    if not entries:
        service.pop(key, None)
    return taken


def _set_shared_secrets_aside(made: OwnFile) -> None:
    """The options of a volume can hold the password of a network share."""
    for kind in ("volumes", "networks", "configs", "secrets"):
        for name, entry in list(made.document.get(kind, {}).items()):
            if any(safe_text.setting(key, it) != it for key, it in (entry or {}).items()):
                shared = made.private.setdefault(SHARED_FILE, {})
                shared.setdefault(kind, {})[name] = made.document[kind].pop(name)
                made.document["include"] = [f"{SECRETS_FOLDER}/{SHARED_FILE}"]
