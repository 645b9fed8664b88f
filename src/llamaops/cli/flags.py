"""Flags: how one is declared, those that tasks share, and the parsers of their values.

Values are parsed here because Invoke's own conversion ends in a traceback on bad input.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from llamaops.agent.errors import Failure, refusal

Parser = Callable[[str, str], object]  # takes the flag's name and the text that was typed
UNLIMITED = 10**9 - 1


@dataclass(frozen=True)
class Flag:
    name: str  # as a Python name. A trailing underscore is not typed.
    help: str
    default: str | bool | None = None  # True or False makes it a switch
    parse: Parser | None = None
    kind: Literal["", "positional", "repeated", "optional value"] = ""

    @property
    def typed(self) -> str:
        return f"--{self.name.rstrip('_').replace('_', '-')}"

    @property
    def full_help(self) -> str:
        has_default = self.default and isinstance(self.default, str)
        return f"{self.help} Default: {self.default}" if has_default else self.help

    @property
    def parameter(self) -> inspect.Parameter:
        default = inspect.Parameter.empty if self.kind == "positional" else self.default
        return inspect.Parameter(self.name, inspect.Parameter.KEYWORD_ONLY, default=default)

    def value(self, given: dict[str, Any]) -> object:
        value: Any = given.get(self.name, self.default)
        if self.kind == "positional" and value.startswith("-"):
            raise refusal(value, "is not a flag of this task", "Add --help to see its flags.")
        return self.parse(self.typed, value) if self.parse and value is not None else value


def whole(low: int = 0, high: int = UNLIMITED) -> Callable[[str, str], int]:
    def parse(flag: str, text: str) -> int:
        if not re.fullmatch("[0-9]{1,9}", text) or not low <= int(text) <= high:
            bounds = f" from {low} to {high}" if high < UNLIMITED else ""
            raise _bad_value(flag, text, f"a whole number{bounds}")
        return int(text)

    return parse


def number(unit: str) -> Parser:
    def parse(flag: str, text: str) -> float:
        if not re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,6}", text) or not float(text):
            raise _bad_value(flag, text, f"a number of {unit} above 0")
        return float(text)

    return parse


def choice(*choices: str) -> Parser:
    def parse(flag: str, text: str) -> str:
        if (word := text.strip().lower()) not in choices:
            raise _bad_value(flag, text, f"{', '.join(choices[:-1])} or {choices[-1]}")
        return word

    return parse


def comma_list(item: Parser) -> Parser:
    def parse(flag: str, text: str) -> tuple[object, ...]:
        return tuple(dict.fromkeys(item(flag, word.strip()) for word in text.split(",")))

    return parse


def percentage(flag: str, text: str) -> float:
    """Return it as a share of 1."""
    if not (given := re.fullmatch(r"([0-9]{1,2}(?:\.[0-9]+)?) ?%?", text)):
        raise _bad_value(flag, text, "a percentage under 100, such as 10")
    return float(given[1]) / 100


def tokens(flag: str, text: str) -> int:
    given = re.fullmatch(r"([0-9]{1,7}) ?(k?)", text.strip().lower())
    if not given or not 16 <= (count := int(given[1]) * (1024 if given[2] else 1)) <= 2**22:
        raise _bad_value(flag, text, "a number of tokens from 16, such as 512 or 32K")
    return count


def tokens_if_any(flag: str, text: str | bool) -> int:
    """Return 0 for a flag that is given with no value."""
    return 0 if isinstance(text, bool) else tokens(flag, text)


def size(flag: str, text: str) -> int:
    """Return it in bytes."""
    given = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?(?:([mg])(?:i?b)?)?", text.lower())
    if not given or (count := float(given[1]) * 2 ** (30 if given[2] == "g" else 20)) < 2**26:
        raise _bad_value(flag, text, "MiB, such as 6144, or a size such as 6G")
    return int(count)


def sizes(flag: str, text: str) -> tuple[int, ...]:
    return tuple(size(flag, word.strip()) for word in text.split(","))


def duration(flag: str, text: str) -> float:
    """Return it in seconds."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    given = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([smhd])", text.lower())
    if not given or not 0 < (count := float(given[1]) * units[given[2]]) <= 7 * units["d"]:
        raise _bad_value(flag, text, "a time such as 45m or 2h, up to 7d")
    return count


def _bad_value(flag: str, text: str, wanted: str) -> Failure:
    return refusal(flag, f"cannot be {text or 'empty'}", f"Give {wanted}.")


# fmt: off
SHARED = (
    HOST := Flag("host", "A node, a group, or a comma list of them. Not needed with one node."),
    INVENTORY := Flag("inventory", "The inventory file. Default: LLAMAOPS_INVENTORY, or inventory/hosts.yml"),
    FORKS := Flag("forks", "How many nodes to read, or to prepare, at once.", "8", whole(1, 100)),
    SERIAL := Flag("serial", "How many nodes to change at once.", "1", whole(1, 100)),
    JSON := Flag("json", "Print one JSON object on standard output, and nothing else.", False),
    MARKDOWN := Flag("markdown", "Print the tables as Markdown on standard output, and nothing else.", False),
    PLOT := Flag("plot", "Also draw the results in this .png, .svg or .pdf file. Needs matplotlib."),
    VERBOSE := Flag("verbose", "List every file and resource, in place of a summary.", False),
    YES := Flag("yes", "Answer yes to every question. It never accepts a host key.", False),
    NOW := Flag("now", "Do not wait for running requests.", False),
    FORCE := Flag("force", "Overwrite files that were edited on the node. A backup is kept.", False),
    ACCEPT_SLOWER := Flag("accept_slower", "Let this release lower the baseline speed of its profile.", False),
    ACCEPT_LOSS := Flag("accept_loss", "Let this release lose these checks, such as tools,json.", parse=comma_list(lambda _, name: name)),
    CHECK := Flag("check", "Show what would change, and change nothing.", False),
    DIFF := Flag("diff", "Like --check, with the differences in each file.", False),
)
# fmt: on
ONE_BY_ONE = (HOST, INVENTORY, JSON)
PARALLEL = (HOST, FORKS, INVENTORY, JSON)
RELEASE = (NOW, FORCE, ACCEPT_SLOWER, ACCEPT_LOSS, YES, SERIAL, *PARALLEL)
