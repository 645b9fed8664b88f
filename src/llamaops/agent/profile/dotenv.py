"""Reading `.env` files by Docker Compose's grammar, and writing ones that it reads back exactly.

There are three differences from Compose. `KEY= # note` is empty, where Compose keeps the note. A
`$` before an escaped one stays a dollar sign. `$NAME` is refused, since the node has no such
variable.
"""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import Problem

_ASSIGNMENT = re.compile(r"(?:export\s+)?(?P<key>[\w.-]+)\s*[=:](?P<value>.*)")
_QUOTED = re.compile(
    r"""(?P<quote>['"])(?P<body>(?:\\.|(?!(?P=quote))[^\\])*)(?P=quote)(?P<rest>.*)"""
)
SMART_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True)
class Entry:
    line: int
    key: str
    value: str


class _Malformed(Exception):
    """A line that cannot be parsed. The arguments are a cause and a hint."""


def parse(text: str, place: str) -> tuple[list[Entry], list[Problem]]:
    entries, problems = [], []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff")), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            if not (assignment := _ASSIGNMENT.fullmatch(line.strip())):
                raise _Malformed("this line is not KEY=value", "Start a comment with #.")
            entries.append(Entry(number, assignment["key"], _value(assignment["value"])))
        except _Malformed as error:
            problems.append(Problem(f"{place}:{number}", *error.args))
    return entries, problems


def values(text: str) -> dict[str, str]:
    """Return the valid assignments of a file. If a key is repeated, the last one wins."""
    return dict(_values(text))


@functools.lru_cache(maxsize=256)  # a change reads the same few files a hundred times
def _values(text: str) -> dict[str, str]:
    return {entry.key: entry.value for entry in parse(text, "")[0]}


def dumps(assignments: Mapping[str, str]) -> str:
    return "".join(f"{key}={quote(value)}\n" for key, value in assignments.items())


def quote(value: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]*", value, re.ASCII):
        return value
    if "'" not in value and not value.endswith("\\"):
        return f"'{value}'"
    return '"' + re.sub(r'([\\"$])', r"\\\1", value) + '"'


def _value(written: str) -> str:
    bare = re.split(r"\s#", written)[0].strip()
    if bare and bare[0] in SMART_QUOTES:
        raise _Malformed(f"{bare[0]} is a typographic quote", "Use a plain ' or \".")
    if _CONTROL.search(written):
        raise _Malformed("the value holds a control character", "Remove it.")
    if not bare.startswith(("'", '"')):
        return re.sub(r"\$[$\w{]", _expand, bare)
    if not (quoted := _QUOTED.fullmatch(written.strip())):
        raise _Malformed("a quote is not closed on this line", "A value cannot span lines.")
    if quoted["rest"].strip()[:1] not in ("", "#"):
        raise _Malformed("text follows the closing quote", "Quote the whole value, or none of it.")
    if quoted["quote"] == "'":
        return re.sub(r"\\(.)", lambda pair: "'" if pair[1] == "'" else pair[0], quoted["body"])
    return re.sub(r"\\.|\$[$\w{]", _expand, quoted["body"])


def _expand(match: re.Match[str]) -> str:
    """Resolve an escape or a dollar sign outside single quotes."""
    first, second = match[0][0], match[0][1]
    if first == "\\" and second in "abfnrtv0":
        hint = "To keep the backslash, put the value in single quotes."
        raise _Malformed(f"{match[0]} in double quotes is a control character", hint)
    if first == "\\":
        return second if second in '\\"$' else match[0]
    if second == "$":
        return "$"
    if second.isdigit():
        return match[0]
    hint = "Write the value out. To keep the $, put the value in single quotes."
    raise _Malformed("variables are not expanded in a profile", hint)
