"""How the containers after a takeover differ from those before it, as Compose resolves both. Pure."""

import json
from collections.abc import Iterator
from typing import Any

from ..stack import safe_text
from ..stack.project import Project
from .own_file import IN_THE_RELEASE, device_path, is_carried_by_the_profile


def differences(before: Project, after: Project) -> dict[str, list[str]]:
    """Return, for each service, the settings that go (-) and come (+).

    The server's image, arguments and profile are compared elsewhere.
    """
    new_names = {before.service: after.service}
    found = {}
    for name in before.document["services"]:
        old, new = _settings(before, name), _settings(after, new_names.get(name, name))
        lines = [f"- {shown}" for it, shown in old.items() if it not in new]
        lines += [f"+ {shown}" for it, shown in new.items() if it not in old]
        found[name] = lines if new else ["is no longer managed, and is left as it is"]
    return found


def _settings(project: Project, name: str) -> dict[str, str]:
    """Return a line for each setting, and the line that may be shown for it."""
    service = dict(project.document["services"].get(name, {}))
    is_server = name == project.service
    variables = service.pop("environment", {}).items()
    service["environment"] = {
        key: value for key, value in variables if not (is_server and is_carried_by_the_profile(key))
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
    return {
        line: shown
        for key, value in service.items()
        for line, shown in zip(
            _lines(key, value), _lines(key, safe_text.setting(key, value)), strict=True
        )
    }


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
