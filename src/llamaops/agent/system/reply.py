"""An HTTP reply, and reading JSON whose shape cannot be trusted. Pure."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

Trouble = Literal["", "closed", "untrusted", "timeout", "broken"]


@dataclass(frozen=True)
class Reply:
    status: int = 0
    text: str = ""  # the body, or a description of the trouble
    trouble: Trouble = ""
    seconds: float = field(default=0, compare=False)  # from the request to the end of the reply

    def get(self, *path: str | int) -> Any:
        """Return a part of a JSON body, or None if there is no such part."""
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


def speed_in(timings: object) -> float:
    """Return an answer's tokens a second. Builds differ in whether their own figure counts the first."""
    tokens, ms = (number(part_of(timings, key)) for key in ("predicted_n", "predicted_ms"))
    return 1000 * tokens / ms if ms else 0


def number(value: object) -> float:
    """Return a count or a rate from JSON, or 0 if the value is anything else."""
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else 0


def items(value: object) -> list[dict[str, Any]]:
    """Return the objects of a JSON array, or nothing if the value is anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def excerpt(text: str, length: int = 80) -> str:
    """Shorten a server's text to one quoted line, with no control characters."""
    return repr(text if len(text) <= length else text[:length] + "...")
