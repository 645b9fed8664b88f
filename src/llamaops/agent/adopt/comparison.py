"""How the containers after a takeover differ from those before it, as Compose resolves both. Pure."""

import json
from collections.abc import Iterator
from typing import Any

from ..stack.project import Project
from ..system.redact import is_secret, redact
from .own_file import IN_THE_RELEASE, device_path, is_carried_by_the_profile


def differences(before: Project, after: Project) -> dict[str, list[str]]:
    """Return, for each service, the settings that go (-) and come (+).

    The server's image, arguments and profile are compared elsewhere.
    """
    new_names = {before.service: after.service}
    found = {}
    for name in before.document["services"]:
        old, new = _settings(before, name), _settings(after, new_names.get(name, name))
        lines = [f"- {it}" for it in old if it not in new] + [
            f"+ {it}" for it in new if it not in old
        ]
        found[name] = lines if new else ["is no longer managed, and is left as it is"]
    return found


def _settings(project: Project, name: str) -> list[str]:
    service = dict(project.document["services"].get(name, {}))
    is_server = name == project.service
    variables = service.pop("environment", {}).items()
    # Secrets are not on the node yet, and must not be shown.
    service["environment"] = {
        key: value
        for key, value in variables
        if not is_secret(key, value or "") and not (is_server and is_carried_by_the_profile(key))
    }
    for key in (*IN_THE_RELEASE, "healthcheck") if is_server else ("env_file", "profiles"):
        service.pop(key, None)
    declared = {kind: project.declared(kind) for kind in ("networks", "volumes")}
    networks = service.get("networks", {}).items()
    service["networks"] = {
        declared["networks"][key]["name"]: it or "joined" for key, it in networks
    }
    service["volumes"] = [_mount(it, declared["volumes"]) for it in service.get("volumes", ())]
    service["devices"] = [device_path(it) for it in service.get("devices", ())]
    return [redact(line) for key, value in service.items() for line in _lines(key, value)]


def _mount(mount: dict[str, Any], volumes: dict[str, Any]) -> str:
    source = mount.get("source", mount["type"])
    source = volumes[source]["name"] if source in volumes else source
    return f"{source} at {mount['target']}" + (", read-only" if mount.get("read_only") else "")


def _lines(path: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(f"{path}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield f"{path}: {item if isinstance(item, str) else json.dumps(item, sort_keys=True)}"
    elif value is not None:
        yield f"{path}: {value}"
