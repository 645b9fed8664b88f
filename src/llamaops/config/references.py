"""Filling in `{{ variable }}` in the inventory values that llamaops reads."""

import re
from collections.abc import Mapping

import yaml

from llamaops.agent.errors import did_you_mean
from llamaops.config.ini import WithComment
from llamaops.config.yamlfile import Unsafe, Vaulted

MAX_DEPTH = 20
MAX_STEPS = 10_000  # a few variables that each repeat the next one expand to billions
_EXPRESSION = re.compile(r"\{\{\s*([A-Za-z_]\w*)(.*?)\s*\}\}", re.DOTALL)
_PART = re.compile(r"""\.(\w+)|\[(\d+)\]|\['([^']*)'\]|\["([^"]*)"\]""")
_DEFAULT = re.compile(
    r"""\s*\|\s*(?:default|d)\(\s*('[^']*'|"[^"]*"|\d+(?:\.\d+)?|[Tt]rue|[Ff]alse)\s*\)$"""
)
_LOOKUPS = ("lookup", "query", "q")
_ANSIBLES_OWN = ("hostvars", "groups", "playbook_dir", "ansible_facts", "ansible_env")
_WRITE_IT_OUT = "Write the value out for this host."


class Unreadable(Exception):
    """A value that cannot be worked out. The arguments are a cause and a hint."""


class Resolver:
    """With `is_command`, braces that name no variable stay text, as in `docker ps --format`."""

    def __init__(
        self, variables: Mapping[str, object], *, is_command: bool, has_vault: bool = False
    ) -> None:
        self._has_vault = has_vault  # it may hold a variable that seems not to be defined
        self._variables, self._is_command, self._steps = variables, is_command, 0

    def resolve(self, value: object, depth: int = 0) -> object:
        self._steps += 1
        if depth > MAX_DEPTH or self._steps > MAX_STEPS:
            raise Unreadable("refers to itself, or to too many variables", _WRITE_IT_OUT)
        if isinstance(value, Vaulted):
            raise Unreadable("is encrypted with Ansible Vault", _WRITE_IT_OUT)
        if isinstance(value, WithComment):
            cause = "has a comment after its value, which Ansible reads as part of the value"
            raise Unreadable(cause, "Put the comment on a line of its own, or quote the value.")
        if isinstance(value, list):
            return [self.resolve(item, depth) for item in value]
        if not isinstance(value, str) or isinstance(value, Unsafe):
            return value
        if value.count("{{") == 1 and (whole := _EXPRESSION.fullmatch(value)):
            return self._evaluate(whole, depth)  # a number or a list stays one
        return _EXPRESSION.sub(lambda found: str(self._evaluate(found, depth)), value)

    def _evaluate(self, expression: re.Match[str], depth: int) -> object:
        name, rest = expression.groups()
        if name in _LOOKUPS and rest.lstrip().startswith("("):
            raise Unreadable("uses an Ansible lookup, which llamaops does not run", _WRITE_IT_OUT)
        if name in _ANSIBLES_OWN and name not in self._variables:
            raise Unreadable(f"uses {name}, which only Ansible knows", _WRITE_IT_OUT)
        if default := _DEFAULT.search(rest):
            rest = rest[: default.start()]
        if name not in self._variables:
            if default and self._has_vault:
                raise Unreadable(f"uses {name}, which may be in a vault", _WRITE_IT_OUT)
            if default and not _PART.sub("", rest):
                return yaml.safe_load(default[1])
            if self._is_command:
                return expression[0]
            hint = (
                f"{did_you_mean(name, self._variables)}Set it in the inventory, outside any vault."
            )
            raise Unreadable(f"uses {name}, which is not defined", hint)
        if _PART.sub("", rest):
            raise Unreadable(
                "uses a filter or an expression, and not a plain variable", _WRITE_IT_OUT
            )
        value = self.resolve(self._variables[name], depth + 1)
        for part in map("".join, _PART.findall(rest)):
            value = self.resolve(_part_of(value, part, name + rest), depth + 1)
        return value


def _part_of(value: object, part: str, expression: str) -> object:
    if isinstance(value, Mapping) and part in value:
        return value[part]
    if isinstance(value, list) and part.isdecimal() and int(part) < len(value):
        return value[int(part)]
    raise Unreadable(f"uses {expression}, which is not defined", "Set it in the inventory.")
