"""The files of a new operator's folder, and those that `adopt` adds. None is ever overwritten."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from llamaops.agent.adopt.convert_profiles import Profile
from llamaops.agent.gpu.kind import OVERRIDE
from llamaops.agent.profile import dotenv
from llamaops.agent.profile.keys import KEYS
from llamaops.config import schema

TASKS = "from llamaops.cli import namespace  # noqa: F401\n"
IGNORED = "inventory/secrets/\n.venv/\n__pycache__/\n*.bak\n"
SCHEMA = "hosts.schema.json"


@dataclass(frozen=True)
class NewFile:
    path: Path
    text: str
    secret: bool = False

    def is_taken(self) -> bool:
        """Return whether the path exists with other content."""
        same = self.path.is_file() and self.path.read_bytes() == self.text.encode()
        return os.path.lexists(self.path) and not same

    def write(self) -> bool:
        """Create the file. Return False if the path exists already."""
        self.path.parent.mkdir(0o700 if self.secret else 0o777, parents=True, exist_ok=True)
        try:
            descriptor = os.open(
                self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if self.secret else 0o666
            )
        except FileExistsError:
            return False
        with open(descriptor, "wb") as file:  # noqa: PTH123 (a descriptor)
            file.write(self.text.encode())
        return True


def inventory(document: dict[str, Any]) -> str:
    return f"# yaml-language-server: $schema={SCHEMA}\n{as_yaml(document)}"


class _Dumper(yaml.SafeDumper):
    """It also quotes the texts that Compose and kubectl read as numbers or switches, such as 1e6."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?\.?\d[\d_.]*([eE][-+]?\d+)?$|0[oOxXbB]\w+$|[yYnN]$"),
    None,
)


def as_yaml(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


def key_file(inventory_folder: Path, node: str) -> Path:
    return inventory_folder / "secrets" / f"{node}.key"


def api_key(inventory_folder: Path, node: str, key: str) -> tuple[list[NewFile], dict[str, Any]]:
    """Return the files that hold an API key, and the inventory setting that reads it."""
    file = key_file(inventory_folder, node)
    files = [NewFile(file, f"{key}\n", secret=True), NewFile(file.with_name(".gitignore"), "*\n")]
    return files, {"llama_api_key_command": ["cat", f"secrets/{file.name}"]}


def editor_schema() -> str:
    from pydantic.json_schema import GenerateJsonSchema

    variables = GenerateJsonSchema().generate(schema.SCHEMA)
    variables.pop("required")
    for name, key in variables["properties"].items():
        key["description"] = schema.description(name)
        if name.endswith(("_command", "_args", "_models")):  # one line of words will do too
            variables["properties"][name] = {
                "type": ["array", "string"],
                "description": key["description"],
            }
        elif name.endswith(("_share", "_max_loss")):  # a percentage will do too
            key["type"] = ["number", "string"]
    ours = {"anyOf": [{"$ref": "#/$defs/variables"}, {"type": "null"}]}
    group = {
        "type": ["object", "null"],
        "properties": {
            "hosts": {"type": ["object", "null"], "additionalProperties": ours},
            "vars": ours,
            "children": {
                "type": ["object", "null"],
                "additionalProperties": {"$ref": "#/$defs/group"},
            },
        },
        "additionalProperties": False,
    }
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "additionalProperties": {"$ref": "#/$defs/group"},
        "$defs": {"group": group, "variables": variables},
    }
    return json.dumps(whole, indent=1) + "\n"


def adopted_profile(profile: Profile, source: str) -> str:
    """Write a profile in the order of its old file, with that file's comments."""

    def setting(key: str) -> str:
        return f"{key}={dotenv.quote(profile.values[key])}" if key else ""

    order = {name: place for place, name in enumerate(KEYS)}
    rest = profile.values.keys() - {line.key for line in profile.lines}
    lines = [f"{setting(line.key)}  {line.comment}".strip() for line in profile.lines]
    lines += ["", f"# Read by adopt from {source}. An empty value turns off a default of llamaops."]
    lines += map(setting, sorted(rest, key=lambda key: (order.get(key, len(order)), key)))
    if profile.ignored:
        lines += ["", "# These were in its file, and never reached the server."]
        lines += [f"# {key}={' '.join(value.split())}" for key, value in profile.ignored.items()]
    return "\n".join(lines).lstrip() + "\n"


def adopted_compose(document: dict[str, Any], source: str) -> str:
    class Dumper(yaml.SafeDumper):
        pass

    def mapping(dumper: Dumper, data: dict[str, Any]) -> yaml.Node:
        if OVERRIDE in data:
            return dumper.represent_sequence(OVERRIDE, data[OVERRIDE])
        return dumper.represent_dict(data)

    Dumper.add_representer(dict, mapping)
    head = f"# Read by adopt from {source}. Compose merges this file into llamaops's own.\n"
    return head + yaml.dump(
        document, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1000
    )
