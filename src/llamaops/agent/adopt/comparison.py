"""How the containers after a takeover differ from those before it, as Compose resolves both. Pure."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from ..profile.command import Dialect, arguments
from ..profile.keys import PASSED_THROUGH
from ..profile.preset import grouped
from ..stack import safe_text
from ..stack.project import Project
from .convert_profiles import shown
from .own_file import IN_THE_RELEASE, device_path, is_carried_by_the_profile


def server_lines(values: Mapping[str, str], models: Mapping[str, Mapping[str, str]]) -> str:
    """Describe a server by its settings, each in one spelling, so that only real differences show."""
    lines = [it for it in _settings_of(values) if not it.startswith("--models-preset")]
    for name, member in models.items():
        listed = member.get("ROUTER_ID") or member.get("MODEL_ID") or name
        own = (it for it in _settings_of(member) if not it.startswith(("--host", "--port")))
        starts = member.get("LOAD_ON_STARTUP") != "off"
        lines += [f"{listed}: {it}" for it in (*own, *["loads at the start"] * starts)]
    return "\n".join(sorted(lines))


def _settings_of(values: Mapping[str, str]) -> list[str]:
    variables = (key for key in values if key.startswith(PASSED_THROUGH))
    flags = map(shlex.join, grouped(arguments(values, Dialect())))
    return [*flags, *(f"{key}={shown(key, values[key])}" for key in variables)]


def differences(before: Project, after: Project, container: str) -> dict[str, list[str]]:
    """Return, for each service, the settings that go (-) and come (+).

    The server's image, arguments and profile are compared elsewhere.
    """
    new_names = {before.service: after.service}
    found = {}
    for name in before.document["services"]:
        old = _settings(before, name, container)
        new = _settings(after, new_names.get(name, name), container)
        lines = [f"- {line}" for it, line in old.items() if it not in new]
        lines += [f"+ {line}" for it, line in new.items() if it not in old]
        found[name] = lines if new else ["is no longer managed, and is left as it is"]
    return found


def _settings(project: Project, name: str, container: str) -> dict[str, str]:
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
        declared["networks"][key]["name"]: _network(it or {}, container) for key, it in networks
    }
    service["volumes"] = [_mount(it, declared["volumes"]) for it in service.get("volumes", ())]
    service["devices"] = [device_path(it) for it in service.get("devices", ())]
    return {
        line: safe
        for key, value in service.items()
        for line, safe in zip(
            _lines(key, value), _lines(key, safe_text.setting(key, value)), strict=True
        )
    }


def _network(options: dict[str, Any], container: str) -> list[object]:
    """The old container's name was one on each of its networks, and now is an alias there."""
    aliases = [f"alias {it}" for it in options.get("aliases", ()) if it != container]
    return ["joined", *aliases, *({key: it} for key, it in options.items() if key != "aliases")]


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
