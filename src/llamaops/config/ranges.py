"""Expanding Ansible's host patterns, such as `gpu[01:04]` and `node:2222`. Pure."""

import re
import string
from collections.abc import Iterator

from llamaops.agent.errors import refusal

_RANGE = re.compile(r"\[([0-9]{0,9}|[a-zA-Z]):([0-9]{1,9}|[a-zA-Z])(?::([1-9][0-9]{0,8}))?\]")


def split_port(pattern: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"((?:[^:\[\]]|\[[^\]]*\])+):([0-9]{1,5})", pattern)
    return (found[1], int(found[2])) if found else (pattern, None)


def expand(pattern: str, place: str) -> Iterator[str]:
    if not (found := _RANGE.search(pattern)):
        yield pattern
        return
    first, last, step = found[1] or "0", found[2], int(found[3] or 1)
    width = len(first) if first.startswith("0") else 0
    if first.isalpha() and last.isalpha():
        letters = string.ascii_letters
        items = iter(letters[letters.index(first) : letters.index(last) + 1 : step])
    elif first.isdigit() and last.isdigit() and (width < 2 or width == len(last)):
        items = (str(number).zfill(width) for number in range(int(first), int(last) + 1, step))
    else:
        hint = "Write it as [1:4], [01:12] or [a:d]."
        raise refusal(place, f"{found[0]} is not a range of hosts", hint)
    for item in items:
        yield from expand(pattern[: found.start()] + item + pattern[found.end() :], place)
