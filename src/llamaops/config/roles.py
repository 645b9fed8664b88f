"""Roles: named resources in order, with `when`, `loop` and `notify`, and their handlers."""

import dataclasses
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from llamaops.agent import wire
from llamaops.agent.errors import did_you_mean, refusal
from llamaops.agent.resources.converge import AnyResource, Plan, Step
from llamaops.agent.resources.services import Command
from llamaops.config import yamlfile
from llamaops.config.defaults import role_files
from llamaops.config.files import Folder
from llamaops.config.templates import Templates
from llamaops.config.yamlfile import Located

KINDS = {kind.kind: kind for kind in typing.get_args(AnyResource)}
_STEP_KEYS = ("name", "when", "loop", "notify")


def plan(folder: Folder, names: Iterable[str], variables: Mapping[str, Any]) -> Plan:
    templates = Templates(folder)
    steps: list[Step] = []
    handlers: dict[str, Command] = {}
    for name in names:
        role = yamlfile.load(role_files(folder, name, "tasks.yml")[0])
        _only(role, ("resources", "handlers"))
        for entry in _entries(role, "handlers"):
            _only(entry, ("name", "command"))
            handlers[str(entry.get("name"))] = typing.cast(
                Command, _resource(entry, variables, templates)
            )
        for entry in _entries(role, "resources"):
            notify = _notified(entry, handlers)
            steps += [
                Step(_guarded(entry, scope, templates), notify)
                for scope in _scopes(entry, variables)
            ]
    return Plan(tuple(steps), handlers)


def _entries(role: Located, key: str) -> list[Located]:
    entries = role.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, Located) for entry in entries):
        raise refusal(
            role.where(key), f"{key} must be a list of mappings", "Start each with `- name:`."
        )
    return entries


def _only(mapping: Located, keys: Iterable[str]) -> None:
    for key in mapping.keys() - set(keys):
        hint = f"{did_you_mean(key, keys)}It may be: {', '.join(keys)}."
        raise refusal(mapping.where(key), f"{key} does not belong here", hint)


def _notified(entry: Located, handlers: Mapping[str, Command]) -> tuple[str, ...]:
    written = entry.get("notify", [])
    names = tuple(map(str, written if isinstance(written, list) else [written]))
    for name in set(names) - handlers.keys():
        hint = f"{did_you_mean(name, handlers)}Add it under `handlers:`."
        raise refusal(entry.where("notify"), f"there is no handler named {name}", hint)
    return names


def _scopes(entry: Located, variables: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the variables for each use of an entry: none if `when` is false, and several with `loop`."""
    if "when" in entry and not _named(entry, "when", variables, bool, "true or false"):
        return
    if "loop" not in entry:
        yield variables
        return
    for item in _named(entry, "loop", variables, list | tuple, "a list"):
        yield {**variables, "item": item}


def _named(entry: Located, key: str, variables: Mapping[str, Any], shape: Any, words: str) -> Any:
    written = entry[key]
    value = variables.get(written) if isinstance(written, str) else written
    if not isinstance(value, shape):
        hint = f"{did_you_mean(str(written), variables.keys() - {str(written)})}It takes no expression."
        raise refusal(entry.where(key), f"{key} must name a variable that is {words}", hint)
    return value


def _guarded(entry: Located, variables: Mapping[str, Any], templates: Templates) -> AnyResource:
    resource = _resource(entry, variables, templates)
    if isinstance(resource, Command) and not resource.expected():
        hint = "Add `creates` or `unless`, or make it a handler."
        raise refusal(entry.where("command"), "a command needs a guard", hint)
    return resource


def _resource(entry: Located, variables: Mapping[str, Any], templates: Templates) -> AnyResource:
    _only(entry, (*_STEP_KEYS, *KINDS))
    kinds = [key for key in entry if key in KINDS]
    if len(kinds) != 1:
        raise refusal(
            entry.place, "an entry needs exactly one kind", f"Use one of: {', '.join(KINDS)}."
        )
    kind, written = KINDS[kinds[0]], entry.section(kinds[0])
    names = [field.name for field in dataclasses.fields(kind)]
    _only(written, [*names, "template"] if "content" in names else names)
    arguments = {
        key: _rendered(value, variables, templates, written.where(key))
        for key, value in written.items()
    }
    if template := arguments.pop("template", None):
        arguments["content"] = templates.file(str(template), variables, written.where("template"))
    try:
        resource: AnyResource = wire.decode(kind, arguments)
    except ValueError as error:
        raise refusal(
            written.place, str(error), f"A {kinds[0]} takes: {', '.join(names)}."
        ) from None
    return resource


def _rendered(
    value: object, variables: Mapping[str, Any], templates: Templates, place: str
) -> object:
    """Render a value as a template. Text that is just `{{ name }}` keeps that variable's type."""
    if isinstance(value, list):
        items = (_rendered(item, variables, templates, place) for item in value)
        return [str(item) if type(item) in (int, float) else item for item in items]
    if not isinstance(value, str):
        return value
    if value.startswith("{{") and value.endswith("}}") and value[2:-2].strip() in variables:
        return wire.encode(variables[value[2:-2].strip()])
    return templates.text(value, variables, place)
