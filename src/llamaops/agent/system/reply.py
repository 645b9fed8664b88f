"""An HTTP reply, and reading JSON whose shape cannot be trusted. Pure."""

import json
from dataclasses import dataclass
from typing import Any, Literal

Trouble = Literal["", "closed", "untrusted", "timeout", "broken"]


@dataclass(frozen=True)
class Reply:
    status: int = 0
    text: str = ""  # the body, or the trouble in words
    trouble: Trouble = ""

    def get(self, *path: str | int) -> Any:
        """A part of a JSON body; None if there is no such part."""
        try:
            return part_of(json.loads(self.text), *path)
        except (ValueError, RecursionError):
            return None

    def text_at(self, *path: str | int) -> str:
        return part if isinstance(part := self.get(*path), str) else ""

    def __str__(self) -> str:
        if self.trouble:
            return self.text
        said = self.get("error", "message") or self.get("error") or self.text
        return f"HTTP {self.status}, {excerpt(str(said))}"


def part_of(document: Any, *path: str | int) -> Any:
    try:
        for key in path:
            document = document[key]
    except (LookupError, TypeError):
        return None
    return document


def number(value: object) -> float:
    """A count or a rate from JSON; 0 if it is anything else."""
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else 0


def items(value: object) -> list[dict[str, Any]]:
    """The objects of a JSON array; none if it is anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def excerpt(text: str, length: int = 80) -> str:
    """A server's words on one line, with nothing that a terminal would act on."""
    return repr(text if len(text) <= length else text[:length] + "...")
