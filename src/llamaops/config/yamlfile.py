"""YAML, read safely, with each key's place kept for error messages."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from llamaops.agent.errors import refusal
from llamaops.config.files import read_text, shown

LIMIT_KIB = 5 * 1024


class Located(dict[str, Any]):
    """A mapping that knows where each of its keys was written."""

    def __init__(self, place: str = "") -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, str] = {}

    def where(self, key: str) -> str:
        return self.places.get(key, self.place)

    def overlay(self, other: "Located") -> None:
        self.update(other)
        self.places.update(other.places)

    def section(self, key: str) -> "Located":
        """The mapping under a key; an empty one where nothing is written."""
        value = self.get(key)
        if value is not None and not isinstance(value, Located):
            hint = "Write each entry as `name:` on a line of its own, indented, with no dash."
            raise refusal(self.where(key), f"{key} must be a mapping", hint)
        return Located(self.where(key)) if value is None else value


def load(path: Path) -> Located:
    name, text = shown(path), read_text(path, LIMIT_KIB)
    try:
        loader = _Loader(text)
        loader.name = name
        document = loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        raise _explain(name, error) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = (
            "nests too deeply" if isinstance(error, RecursionError) else str(error).splitlines()[0]
        )
        raise refusal(name, f"is not valid YAML: {cause}", "Mend the file.") from None
    if document is not None and not isinstance(document, Located):
        raise refusal(f"{name}:1", "is not a YAML mapping", "Write it as `key: value` lines.")
    return document or Located(name)


def _explain(name: str, error: yaml.MarkedYAMLError) -> Exception:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "'\\t'" in str(error.problem):
        return refusal(f"{name}:{line}", "YAML does not allow a tab here", "Use spaces.")
    began = error.context_mark.line + 1 if error.context_mark else line
    hint = "Check the indentation, quotes and brackets there"
    hint += f", and from line {began} on." if began != line else "."
    return refusal(f"{name}:{line}", f"is not valid YAML: {error.problem}", hint)


class _Loader(yaml.SafeLoader):
    def construct_located(self, node: yaml.MappingNode) -> Iterator[Located]:
        mapping = Located(self._place(node))
        yield mapping
        written: set[str] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise refusal(
                    self._place(key),
                    "a key must be plain text",
                    "Quote a value that starts with {.",
                )
            if key.value in written and key.value != "<<":
                raise refusal(
                    self._place(key), f"{key.value} is written twice", "Keep one of them."
                )
            written.add(key.value)
        self.flatten_mapping(node)
        node.value = list({key.value: (key, value) for key, value in node.value}.values())
        for key, value in node.value:
            mapping[key.value] = self.construct_object(value)
            mapping.places[key.value] = self._place(key)

    def _place(self, node: yaml.Node) -> str:
        return f"{self.name}:{node.start_mark.line + 1}"


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_located)
# Ansible's tags, so that an inventory shared with it still opens. Nothing is decrypted.
for _tag in ("!vault", "!unsafe"):
    _Loader.add_constructor(_tag, lambda _loader, node: str(node.value))
