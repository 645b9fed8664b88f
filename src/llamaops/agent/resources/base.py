"""What every kind of resource has, and how two states are compared."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from ..progress import report
from ..system.redact import redact

State = dict[str, str]


@dataclass(frozen=True)
class Resource(ABC):
    kind: ClassVar[str]

    @property
    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def expected(self) -> State: ...

    @abstractmethod
    def actual(self) -> State:
        """Read the current state, and write nothing."""

    @abstractmethod
    def fix(self, actual: State) -> None: ...

    def disruption(self, actual: State) -> str | None:
        """Say what `fix` would do that needs the operator's consent, if anything."""
        return None


@dataclass(frozen=True)
class Outcome:
    label: str
    differences: tuple[str, ...]  # empty if nothing is to change
    disruption: str | None = None
    reloads: bool = False  # it makes systemd reload, or runs a program
    new: bool = False

    def announce(self) -> None:
        if self.differences:
            status, details = ("created", ()) if self.new else ("changed", self.differences)
            report(status, self.label, details)


def differences(actual: State, expected: State) -> tuple[str, ...]:
    """Describe how two states differ, one line each. `content` is compared line by line."""
    lines: list[str] = []
    for aspect, wanted in expected.items():
        found = actual.get(aspect)
        if found == wanted:
            continue
        if aspect == "content":
            lines += diff(found or "", wanted) or ["line endings differ"]
        else:
            lines.append(f"{aspect}: {found or 'absent'} -> {wanted}")
    return tuple(lines)


def _redacted(lines: list[str]) -> list[str]:
    return list(map(redact, lines))


def diff(before: str, after: str, shown: Callable[[list[str]], list[str]] = _redacted) -> list[str]:
    """List the lines that go (-) and come (+). `shown` hides the secrets in the lines of a text."""
    old, new = before.splitlines(), after.splitlines()
    if old == new:
        return []
    going, coming, lines = shown(old), shown(new), list[str]()
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if tag != "equal":
            lines += [f"- {line}" for line in going[start:end]]
            lines += [f"+ {line}" for line in coming[new_start:new_end]]
    return lines
