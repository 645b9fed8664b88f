"""The comments of a hand-built profile, each with the profile key that it is about. Pure."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ..profile import dotenv, variables
from ..system.redact import is_secret, redact


@dataclass(frozen=True)
class Line:
    key: str  # empty for a line that holds only a comment, or nothing
    comment: str


def read(text: str, values: Mapping[str, str], ignored: Mapping[str, str]) -> tuple[Line, ...]:
    """Return a file's lines in order. A secret in a comment is hidden."""
    entries = {entry.line: entry for entry in dotenv.parse(text, "")[0]}
    lines, unplaced = [], dict(values)
    for number, written in enumerate(
        re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff").rstrip()), 1
    ):
        if entry := entries.get(number):
            key = "" if entry.key in ignored else _key_for(entry, unplaced)
            unplaced.pop(key, None)
            note = re.search(r"""\s(#.*)""", re.sub(r"""=\s*(['"]).*?\1""", "=", written, count=1))
            if key or note:
                lines.append(Line(key, _safe(note[1]) if note else ""))
        elif not written.strip() or written.lstrip().startswith("#"):
            lines.append(Line("", _safe(written.strip())))
    return tuple(lines)


def _safe(comment: str) -> str:
    for found in re.finditer(r"(\w+)\s*=\s*(?=\S)", comment):
        if is_secret(found[1], ""):
            return redact(f"{comment[: found.end()]}***")
    return redact(comment)


def _key_for(entry: dotenv.Entry, values: Mapping[str, str]) -> str:
    """Find the profile key that a variable became: by its name, or else by its value."""
    with suppress(ValueError):
        if (key := variables.as_key(entry.key, entry.value)[0]) in values:
            return key
    alike = [key for key, value in values.items() if value == entry.value]
    return alike[0] if len(alike) == 1 else ""
