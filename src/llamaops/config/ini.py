"""Reading an Ansible INI inventory into the same shape as a YAML one."""

import ast
import re
import shlex
import warnings
from pathlib import Path

from llamaops.agent.errors import did_you_mean, refusal
from llamaops.config.files import read_text, shown
from llamaops.config.yamlfile import LIMIT_KIB, Located

SECTION = re.compile(r"\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?")
_KINDS = ("hosts", "vars", "children")


class WithComment(str):
    """A value in a `:vars` section that ends in a comment. Ansible keeps that as part of the value."""


def load(path: Path) -> Located:
    document = Located(shown(path))
    group, kind = "ungrouped", "hosts"
    for number, text in enumerate(read_text(path, LIMIT_KIB).split("\n"), 1):
        line, place = text.strip(), f"{shown(path)}:{number}"
        if not line or line[0] in "#;":
            continue
        if header := SECTION.fullmatch(line):
            group, kind = header[1], (header[2] or "hosts").lower()
            if kind not in _KINDS:
                hint = f"{did_you_mean(kind, _KINDS)}Write [{group}], [{group}:vars] or [{group}:children]."
                raise refusal(place, f"{kind} is not a kind of section", hint)
        elif line.startswith("[") and not re.match(r"\[[^\]]*:[^\]]*\]\S", line):  # a range
            raise refusal(place, "this is not a section header", "Write [name], with no spaces.")
        section = _within(_within(document, group, place), kind, place)
        if not header:
            _read_line(section, kind, line, place)
    return document


def _read_line(section: Located, kind: str, line: str, place: str) -> None:
    if kind == "vars":
        key = _assign(section, line, place)
        text = line.partition("=")[2].strip()
        if section[key] == text and re.search(r"\s[#;]", re.sub(r"""(['"]).*?\1""", "", text)):
            section[key] = WithComment(text)
        return
    try:
        name, *assignments = shlex.split(line, comments=True) or [""]
    except ValueError:
        raise refusal(place, "a quote is not closed on this line", "Close it.") from None
    if kind == "children" and assignments:
        raise refusal(place, "this is not one group's name", "Put each group on its own line.")
    if "=" in name:
        hint = "Start the line with a host's name, or move it to a [group:vars] section."
        raise refusal(place, "this line has a variable in place of a host", hint)
    entry = _within(section, name, place)
    for assignment in assignments:
        _assign(entry, assignment, place)


def _assign(variables: Located, assignment: str, place: str) -> str:
    """Set one variable, and return its name."""
    key, equals, text = map(str.strip, assignment.partition("="))
    if not equals or not key:
        hint = "Write key=value. On a host's line, put no spaces around =, and quote a value that has any."
        raise refusal(place, "this is not key=value", hint)
    one = Located(place)
    one[key], one.places[key] = _value(text), place
    if type(one[key]) in (int, float):
        one.spellings[key] = text
    variables.overlay(one)
    return key


def _value(text: str) -> object:
    """Read a Python literal, or else plain text, as Ansible does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
    return list(value) if isinstance(value, tuple) else value


def _within(parent: Located, key: str, place: str) -> Located:
    parent.places.setdefault(key, place)
    child: Located = parent.setdefault(key, Located(place))
    return child
