"""How Compose reads a file: merging its documents, and writing each setting in its long form."""

import functools
import re
import shlex
from posixpath import join, normpath

import yaml

_NESTED = r"(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*"  # text with up to two levels of braces
_VARIABLE = re.compile(rf"\$\$|\$\{{(\w+)(?::([-+])({_NESTED}))?\}}")


class Override(list):
    """It replaces what an earlier document has. An empty one removes that."""


class _Loader(yaml.CSafeLoader):
    pass


_Loader.add_constructor(
    "!override", lambda loader, it: Override(loader.construct_sequence(it, True))
)
_Loader.add_constructor("!reset", lambda *_: Override())


@functools.cache
def documents(text):
    return [document for document in yaml.load_all(text, _Loader) if document]


def resolve(text, variables, folder, read_env_file, project=None, read=None):
    whole = {}
    for document in documents(text):
        if not isinstance(document, dict):
            raise yaml.YAMLError("top-level object must be a mapping")
        document = _interpolated(document, variables)
        for file in document.pop("include", ()):
            document = _merged(_other_file(read(join(folder, file)), variables), document)
        for service in document.get("services", {}).values():
            if base := service.pop("extends", None):
                other = _other_file(read(join(folder, base["file"])), variables)
                service |= _merged(other["services"][base["service"]], service)
            _lengthen(service, folder)
        whole = _merged(whole, document)
    whole["name"] = project or whole.get("name") or folder.rpartition("/")[2]
    for service in whole.get("services", {}).values():
        files = (read_env_file(join(folder, name)) for name in service.pop("env_file", []))
        variables = {name: value for file in files for name, value in file.items()}
        service["environment"] = variables | service.get("environment", {})
        service["volumes"] = list({it["target"]: it for it in service.get("volumes", [])}.values())
        if "network_mode" not in service:
            service.setdefault("networks", {"default": None})
        if "default" in service.get("networks", ()):
            whole.setdefault("networks", {}).setdefault("default", None)
    for kind in {"networks", "volumes"} & whole.keys():
        for key, entry in whole[kind].items():
            name = key if (entry or {}).get("external") else f"{whole['name']}_{key}"
            whole[kind][key] = {"name": name} | (entry or {})
    return whole


def _other_file(text, variables):
    if not documents(text):
        raise yaml.YAMLError("no such file or directory")
    return _interpolated(documents(text)[0], variables)


def _lengthen(service, folder):
    if isinstance(service.get("command"), str):
        service["command"] = shlex.split(service["command"])
    if type(service.get("environment")) is list:
        service["environment"] = dict(it.split("=", 1) for it in service["environment"])
    if type(service.get("networks")) is list:
        service["networks"] = dict.fromkeys(service["networks"])
    if service.get("gpus") == "all":
        service["gpus"] = [{"count": -1}]
    for place, port in enumerate(service.get("ports", ())):
        if isinstance(port, str):
            *host, outer, inner = port.split(":")
            address = {"host_ip": host[0]} if host else {}
            service["ports"][place] = {"target": int(inner), "published": outer, **address}
    for place, mount in enumerate(service.get("volumes", ())):
        if isinstance(mount, str):
            source, target, *mode = mount.split(":")
            kind = "bind" if source[0] in "./" else "volume"
            mount = {"type": kind, "source": source, "target": target}
            mount = service["volumes"][place] = mount | (
                {"read_only": True} if "ro" in mode else {}
            )
        if mount["type"] == "bind":
            mount["source"] = normpath(join(folder, mount["source"]))


def _merged(base, more):
    if isinstance(more, dict):
        base = base if isinstance(base, dict) else {}
        merged = base | {key: _merged(base.get(key), value) for key, value in more.items()}
        return {key: it for key, it in merged.items() if it or not isinstance(it, Override)}
    return base + more if type(more) is list and type(base) is list else more


def _interpolated(value, variables):
    def expand(match):
        name, operator, word = match.groups()
        if not name:
            return "$"
        takes_the_word = operator == ("+" if variables.get(name) else "-")
        return _VARIABLE.sub(expand, word) if takes_the_word else variables.get(name, "")

    if isinstance(value, dict):
        return {key: _interpolated(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return type(value)(_interpolated(item, variables) for item in value)
    return _VARIABLE.sub(expand, value) if isinstance(value, str) else value
