"""The Compose project as Compose itself resolves it: the server's service, and the others."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ..errors import refusal
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..state.store import RUNTIME
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text, write_text
from ..system.folders import temporary_folder
from . import safe_text, server
from .release_files import OWN_PART, SECRETS_FOLDER

OLDEST_COMPOSE = (2, 24, 4)  # the first that has !override, and merges the documents of one file
Service = dict[str, Any]
NO_FILES: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True)
class Project:
    document: dict[str, Any] = field(repr=False)  # it holds the values of every env_file
    service: str  # the server's

    @property
    def name(self) -> str:
        return str(self.document["name"])

    @property
    def server(self) -> Service:
        return dict(self.document["services"][self.service])

    @property
    def neighbours(self) -> dict[str, Service]:
        return {name: it for name, it in self.document["services"].items() if name != self.service}

    @property
    def is_on_node_network(self) -> bool:
        return self.server.get("network_mode") == "host"

    def declared(self, kind: str) -> dict[str, dict[str, Any]]:
        """Return its `networks` or its `volumes`."""
        return {key: entry or {} for key, entry in (self.document.get(kind) or {}).items()}

    def effective(self, name: str) -> list[object]:
        """Return all that decides a service's container."""
        service = self.document["services"][name]
        volumes = (
            self.declared("volumes").get(it.get("source")) for it in service.get("volumes", ())
        )
        networks = map(self.declared("networks").get, service.get("networks", ()))
        return [self.name, name, service, *volumes, *networks]

    def mounts(self, docker_root: Path, *, only_writable: bool = False) -> dict[str, str]:
        """Return the node's path for each of the server's mounts."""
        found = {}
        for mount in self.server.get("volumes", ()):
            source = mount.get("source", "")
            if mount["type"] == "volume" and source:
                source = (
                    docker_root / "volumes" / self.declared("volumes")[source]["name"] / "_data"
                )
            if source and not (only_writable and mount.get("read_only")):
                found[mount["target"]] = str(source)
        return found


def on_disk(node: NodeSettings) -> Project:
    return _resolved(node, Path(node.stack_dir))


def shown(node: NodeSettings) -> dict[str, Any]:
    """Return the project on disk, with all that could be a secret hidden."""
    resolved = on_disk(node)
    files = (
        node.secrets_file,
        *filter(Path.is_file, Path(node.stack_dir, SECRETS_FOLDER).glob("*")),
    )
    secrets = "\n".join(read_text(file) or "" for file in files)
    return safe_text.project(resolved.document, resolved.service, secrets)


def has_stale_secrets(node: NodeSettings, container: server.Container) -> bool:
    """Return whether the server was started before a change to one of its files in secrets.d."""
    if f"{SECRETS_FOLDER}/" not in (read_text(node.compose_file) or ""):
        return False
    variables = on_disk(node).server.get("environment", {}).items()
    given = {name: (value, value.replace("$$", "$")) for name, value in variables if value}
    return any(container.env.get(name) not in forms for name, forms in given.items())


def of_release(
    node: NodeSettings,
    release: Release,
    secrets_env: str,
    secret_files: Mapping[str, str] = NO_FILES,
) -> Project:
    if OWN_PART in release.compose:
        _require_recent_compose()
    with scratch_copy(node, release, secrets_env, secret_files) as folder:
        return _resolved(node, folder)


@contextmanager
def scratch_copy(
    node: NodeSettings,
    release: Release,
    secrets_env: str,
    secret_files: Mapping[str, str] = NO_FILES,
) -> Iterator[Path]:
    """Make a temporary folder like the stack's, but with this release's files."""
    with temporary_folder(RUNTIME.parent) as folder:
        (folder / node.compose_file.name).write_text(release.compose)
        (folder / node.env_file.name).write_text(release.env_file)
        (folder / node.secrets_file.name).write_text(secrets_env)
        stack = Path(node.stack_dir)
        for entry in stack.iterdir() if stack.is_dir() else ():  # for relative paths
            if not (folder / entry.name).exists():
                (folder / entry.name).symlink_to(entry)
        if not (folder / SECRETS_FOLDER).is_symlink():  # in a preview, they are not on the node yet
            for name in re.findall(rf"{SECRETS_FOLDER}/([\w.-]+)", release.compose):
                write_text(folder / SECRETS_FOLDER / name, secret_files.get(name, ""), 0o600)
        yield folder


def _resolved(node: NodeSettings, folder: Path) -> Project:
    ran = server.compose(folder, "config", "--format=json", accept=ANY_STATUS)
    if ran.status:
        said = (safe_text.error(it.replace(str(folder), node.stack_dir)) for it in ran.tail())
        hint = "Fix your Compose file or template, and run deploy."
        raise refusal(str(node.compose_file), "Compose cannot read it", hint, said)
    text = ran.out.replace(json.dumps(str(folder))[:-1], json.dumps(node.stack_dir)[:-1])
    return Project(json.loads(text), server.service_in(folder))


def _require_recent_compose() -> None:
    version = run("docker", "compose", "version", "--short").out.strip()
    if tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST_COMPOSE:
        needed = ".".join(map(str, OLDEST_COMPOSE))
        cause = f"Docker Compose {version} cannot merge your own Compose file"
        raise refusal("", cause, f"Upgrade it on the node, to {needed} or later.")
