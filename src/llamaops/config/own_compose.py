"""The operator's own Compose file for a node, and the secrets of its services.

It follows llamaops's part of compose.yaml as a second YAML document, which Compose merges in.
"""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from llamaops.agent.errors import Problem, refuse_if_any
from llamaops.agent.stack.release_files import OWN_PART
from llamaops.agent.stack.server import PROJECT
from llamaops.config import yamlfile
from llamaops.config.files import read_text, shown
from llamaops.config.inventory import Host
from llamaops.config.yamlfile import Located

# Settings of the server that come from elsewhere, and where from.
_RESERVED = {
    **dict.fromkeys(("image", "build"), "Run upgrade to change the image."),
    **dict.fromkeys(("command", "entrypoint"), "Put flags in the profile."),
    "container_name": "Give it another name with `aliases` under its network.",
    "profiles": "The server always runs.",
}


@dataclass(frozen=True)
class OwnCompose:
    text: str = ""
    project: str = PROJECT
    has_network: bool = False  # it says which network the server is on
    targets: tuple[str, ...] = ()  # of the server's mounts

    def mounts(self, path: str) -> bool:
        return any(map(PurePosixPath(path).is_relative_to, self.targets))

    def after(self, ours: str) -> str:
        return f"{ours.rstrip()}\n{OWN_PART}{self.text}" if self.text else ours


def path(node: Host) -> Path:
    stem = node.folder.inventory / "compose" / node.name
    return next(filter(Path.exists, [Path(f"{stem}.yml")]), Path(f"{stem}.yaml"))


def secrets_folder(node: Host) -> Path:
    return node.folder.inventory / "secrets" / node.name


def secret_files(node: Host) -> dict[str, str]:
    files = sorted(
        it for it in secrets_folder(node).glob("[!.]*") if it.suffix in (".env", ".yaml")
    )
    return {file.name: read_text(file, yamlfile.LIMIT_KIB) for file in files}


def read(node: Host) -> OwnCompose:
    if not (file := path(node)).exists():
        return OwnCompose()
    text = read_text(file, yamlfile.LIMIT_KIB)
    # The tags are Compose's own, and mean nothing here.
    if not (
        document := yamlfile.parse(re.sub(r"(?<=\s)!(override|reset)\b", "", text), shown(file))
    ):
        return OwnCompose()
    services, name = document.section("services"), node.settings.llama_service
    server = services.section(name)
    refuse_if_any(_mistakes(document, services, server, name))
    volumes = server.get("volumes")
    targets = map(_target, volumes if isinstance(volumes, list) else ())
    return OwnCompose(
        re.sub(r"(?m)^(---|\.\.\.)([ \t].*)?$", "", text).rstrip() + "\n",
        document.get("name") or PROJECT,
        any(map(server.get, ("networks", "ports", "network_mode"))),
        tuple(filter(None, targets)),
    )


def _mistakes(document: Located, services: Located, server: Located, name: str) -> list[Problem]:
    found = [
        Problem(server.where(key), f"{key} of the server cannot be set here", _RESERVED[key])
        for key in server
        if key in _RESERVED
    ]
    project = document.get("name", PROJECT)
    if not isinstance(project, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", project):
        hint = "Use lower-case letters, digits and dashes."
        found.append(Problem(document.where("name"), "this is not a name for a project", hint))
    for other in (it for it in services if it != name):
        if not services.section(other).keys() & {"image", "build", "extends"}:
            hint = f"Give it one. To change the server, call this service {name}."
            found.append(Problem(services.where(other), f"{other} has no image", hint))
    return found


def _target(volume: object) -> str:
    if isinstance(volume, dict):
        return str(volume.get("target", ""))
    return next((part for part in reversed(str(volume).split(":")) if part.startswith("/")), "")
