"""Jinja, with undefined variables as errors."""

import functools
import json
import re
import shlex
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2

from llamaops.agent.errors import Failure, did_you_mean, refusal
from llamaops.agent.profile import dotenv
from llamaops.config.files import Folder, shown


class Templates:
    def __init__(self, folder: Folder) -> None:
        self._search = folder.search("templates")
        self._jinja = _environment(tuple(self._search))

    def file(self, name: str, variables: Mapping[str, Any], place: str = "") -> str:
        with self._explained(place or name, variables):
            return self._jinja.get_template(name).render(variables)

    def text(self, source: str, variables: Mapping[str, Any], place: str) -> str:
        if "{" not in source:
            return source
        with self._explained(place, variables):
            return _compiled(self._jinja, source).render(variables)

    @contextmanager
    def _explained(self, place: str, variables: Mapping[str, Any]) -> Iterator[None]:
        try:
            yield
        except jinja2.TemplateNotFound as error:
            raise refusal(
                place, f"there is no template {error.name}", "Put it in templates/."
            ) from None
        except Exception as error:  # a template's expressions can raise anything
            raise self._failure(error, place, variables) from None

    def _failure(self, error: Exception, place: str, variables: Mapping[str, Any]) -> Failure:
        for frame in traceback.extract_tb(error.__traceback__):  # Jinja adds the template's lines
            if any(Path(frame.filename).is_relative_to(root) for root in self._search):
                place = f"{shown(Path(frame.filename))}:{frame.lineno}"
        if undefined := re.fullmatch(r"'(.+)' is undefined", str(error)):
            hint = f"{did_you_mean(undefined[1], variables)}Set it in the inventory."
            return refusal(place, f"{undefined[1]} is undefined", hint)
        return refusal(place, getattr(error, "message", None) or str(error), "Fix the template.")


@functools.cache  # compiling takes far longer than rendering
def _environment(search: tuple[Path, ...]) -> jinja2.Environment:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(search, encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters |= {
        "dotenv": lambda value: dotenv.quote(str(value)),
        "compose": _compose_string,
        "unit": _unit_word,
        "quote": lambda value: shlex.quote(str(value)),
    }
    return jinja


@functools.cache
def _compiled(jinja: jinja2.Environment, source: str) -> jinja2.Template:
    return jinja.from_string(source)


def _unit_word(value: object) -> str:
    """Quote one argument of an Exec line, so that systemd expands nothing in it."""
    return json.dumps(str(value).replace("%", "%%").replace("$", "$$"), ensure_ascii=False)


def _compose_string(value: object) -> str:
    """Quote a YAML string, so that Compose does not interpolate it."""
    return json.dumps(str(value).replace("$", "$$"), ensure_ascii=False)
