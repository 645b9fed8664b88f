"""YAML, read safely and within limits, with each key's place kept for error messages."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from llamaops.agent.errors import Failure, refusal
from llamaops.agent.profile.dotenv import SMART_QUOTES
from llamaops.config.files import read_text, shown

LIMIT_KIB = 5 * 1024
MAX_VALUES = 500_000  # with every alias written out
MAX_ENTRIES = 10_000  # of one mapping or list
MAX_DEPTH = 64
_BAD_VALUES = (ValueError, LookupError, AttributeError, TypeError, OverflowError)  # as from !!int x
_SMALL = 2**17  # characters that the parser in Python reads within a second


class Vaulted(str):
    """A value that Ansible Vault has encrypted."""


class Unsafe(str):
    """A value marked `!unsafe`. Braces in it are text."""


class Located(dict[str, Any]):
    """A mapping that knows where each of its keys was written."""

    def __init__(self, place: str = "") -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, str] = {}
        self.spellings: dict[
            str, str
        ] = {}  # numbers as they were written: YAML changes 1.10 and 0123

    def where(self, key: str) -> str:
        return self.places.get(key, self.place)

    def overlay(self, other: "Located") -> None:
        self.update(other)
        self.places.update(other.places)
        kept = {key: text for key, text in self.spellings.items() if key not in other}
        self.spellings = kept | other.spellings

    def section(self, key: str) -> "Located":
        """Return the mapping under a key, or an empty one if nothing is written there."""
        value = self.get(key)
        if value is not None and not isinstance(value, Located):
            hint = "Write each entry as `name:` on a line of its own, indented, with no dash."
            raise refusal(self.where(key), f"{key} must be a mapping", hint)
        return Located(self.where(key)) if value is None else value

    def without(self, keys: Iterable[str]) -> "Located":
        rest = Located(self.place)
        rest.overlay(self)
        for key in keys:
            for mapping in (rest, rest.places, rest.spellings):
                mapping.pop(key, None)
        return rest

    def lowered(self, is_ours: Callable[[str], bool]) -> "Located":
        """Return a copy with our keys in lower case, however they were written."""
        tidy = Located(self.place)
        for key, value in self.items():
            name = key.lower() if is_ours(key.lower()) else key
            if name in tidy:
                raise _twice(self.where(key), name)
            tidy[name], tidy.places[name] = value, self.where(key)
            if key in self.spellings:
                tidy.spellings[name] = self.spellings[key]
        return tidy


def load(path: Path) -> Located:
    """Read a YAML mapping. The result is cached, so the caller must not change it."""
    return parse(read_text(path, LIMIT_KIB), shown(path))


@functools.lru_cache(maxsize=64)  # each node of a fleet reads the same roles
def parse(text: str, name: str) -> Located:
    try:
        document = _document(text, name)
    except yaml.MarkedYAMLError as error:
        raise _explain(text, name, error) from None
    except yaml.reader.ReaderError as error:
        line = text.partition(chr(error.character))[0].count("\n") + 1
        raise refusal(
            f"{name}:{line}", "this line holds a control character", "Remove it."
        ) from None
    except (yaml.YAMLError, *_BAD_VALUES) as error:
        cause = f"is not valid YAML: {str(error).splitlines()[0]}"
        raise refusal(name, cause, "Fix the file.") from None
    if document is not None and not isinstance(document, Located):
        raise refusal(f"{name}:1", "is not a YAML mapping", "Write it as `key: value` lines.")
    return document or Located(name)


def _document(text: str, name: str) -> object:
    """Parse with libyaml, which is ten times as fast.

    PyYAML reads the forms that it refuses, like `{a:}`.
    """
    try:
        return _read(_QuickLoader, text, name)
    except (yaml.scanner.ScannerError, yaml.parser.ParserError):
        if len(text) > _SMALL:
            raise
        return _read(_PlainLoader, text, name)


def _read(kind: Any, text: str, name: str) -> object:
    _require_within_limits(yaml.parse(text, kind), name)
    loader = kind(text)
    loader.name = name
    return loader.get_single_data()


@dataclass
class _Extent:
    anchor: str | None = None
    values: int = 1
    depth: int = 0
    children: int = 0  # a mapping has two for each entry


_ONE = _Extent()


def _require_within_limits(events: Iterable[yaml.Event], name: str) -> None:
    """Refuse a document that is too large, before building it. A few aliases can expand to billions."""
    unclosed, anchors, total = [_Extent()], dict[str | None, _Extent](), 0
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append(done := _Extent(event.anchor, depth=1))
            anchors[event.anchor], total = _Extent(values=MAX_VALUES), total + 1  # inside itself
        elif isinstance(event, yaml.CollectionEndEvent | yaml.NodeEvent):
            if isinstance(event, yaml.CollectionEndEvent):
                done = unclosed.pop()
                anchors[done.anchor] = done
            else:
                is_alias = isinstance(event, yaml.AliasEvent)
                done = anchors.get(event.anchor, _ONE) if is_alias else _ONE
                total += done.values
            unclosed[-1].values += done.values
            unclosed[-1].children += 1
            unclosed[-1].depth = max(unclosed[-1].depth, done.depth + 1)
        else:
            continue
        is_too_long = unclosed[-1].children > 2 * MAX_ENTRIES
        if is_too_long or total > MAX_VALUES or len(unclosed) + done.depth > MAX_DEPTH:
            place = f"{name}:{event.start_mark.line + 1 if event.start_mark else 1}"
            if is_too_long:
                raise refusal(place, f"this has over {MAX_ENTRIES} entries", "Split the file.")
            if total > MAX_VALUES:
                cause = f"with its aliases written out, the file has over {MAX_VALUES} values"
                raise refusal(place, cause, "Put shared values in a group's vars.")
            raise refusal(place, f"this is nested over {MAX_DEPTH} deep", "Flatten it.")


def _explain(text: str, name: str, error: yaml.MarkedYAMLError) -> Failure:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    written = "".join(text.split("\n")[line - 1 : line])
    if "\t" in written:
        return refusal(f"{name}:{line}", "YAML does not allow a tab here", "Use spaces.")
    if "\u00a0" in "".join(text.split("\n")[max(line - 2, 0) : line]):
        return refusal(
            f"{name}:{line}", "there is a no-break space here, or just above", "Use spaces."
        )
    if quotes := [mark for mark in written if mark in SMART_QUOTES]:
        return refusal(
            f"{name}:{line}", f"{quotes[0]} is a typographic quote", "Use a plain ' or \"."
        )
    began = error.context_mark.line + 1 if error.context_mark else line
    hint = "Check the indentation, quotes and brackets there"
    hint += f", and from line {began} on." if began != line else "."
    return refusal(f"{name}:{line}", f"is not valid YAML: {error.problem}", hint)


def _twice(place: str, key: str) -> Failure:
    return refusal(place, f"{key} is written twice", "Keep one of them.")


class _PlainLoader(yaml.SafeLoader):
    pass


def _located(loader: Any, node: yaml.MappingNode) -> Iterator[Located]:
    def place(of: yaml.Node) -> str:
        return f"{loader.name}:{of.start_mark.line + 1}"

    mapping, written = Located(place(node)), set[str]()
    yield mapping
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise refusal(
                place(key), "a key must be plain text", "Quote a value that starts with {."
            )
        if key.value.startswith("\u00a0"):  # as text copied from a web page has
            raise refusal(place(key), "this is indented with no-break spaces", "Use spaces.")
        if key.value in written and key.value != "<<":
            raise _twice(place(key), key.value)
        written.add(key.value)
    loader.flatten_mapping(node)
    node.value = list({key.value: (key, value) for key, value in node.value}.values())
    for key, value in node.value:
        mapping[key.value] = loader.construct_object(value)
        mapping.places[key.value] = place(key)
        if isinstance(value, yaml.ScalarNode) and type(mapping[key.value]) in (int, float):
            mapping.spellings[key.value] = value.value


_PlainLoader.add_constructor("tag:yaml.org,2002:map", _located)
# Ansible's tags, so that an inventory shared with it still opens. Nothing is decrypted.
_PlainLoader.add_constructor("!vault", lambda _loader, node: Vaulted(node.value))
_PlainLoader.add_constructor("!unsafe", lambda _loader, node: Unsafe(node.value))


class _QuickLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_constructors = _PlainLoader.yaml_constructors
