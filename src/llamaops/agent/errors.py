"""Failures that an operator can act on, and the exit codes that scripts rely on."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum

from .wire import IF_SET


class Exit(IntEnum):
    OK = 0
    CHECK_FAILED = 1
    REFUSED = 2
    ROLLED_BACK = 3
    UNHEALTHY = 4
    UNREACHABLE = 5


@dataclass(frozen=True)
class Problem:
    place: str
    cause: str
    hint: str
    details: tuple[str, ...] = ()  # a diff, or a program's last lines
    # The profile or the image is at fault, so the same change would fail again.
    lasting: bool = field(default=False, metadata=IF_SET)
    may_be_chance: bool = field(default=False, metadata=IF_SET)  # it rests on one measurement

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause

    def at(self, host: str) -> "Problem":
        return replace(self, place=": ".join(filter(None, (host, self.place))))


class Failure(Exception):
    """Ends a command with an exit code and every problem found. Never shown as a traceback."""

    def __init__(self, code: Exit, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.code = code
        self.problems = problems


class Unfit(Failure):
    """A refusal that is caused by the profile or the image, and not by the node or the network."""

    def __init__(self, place: str, cause: str, hint: str, details: Iterable[str] = ()) -> None:
        super().__init__(Exit.REFUSED, Problem(place, cause, hint, tuple(details), lasting=True))


def refusal(place: str, cause: str, hint: str, details: Iterable[str] = ()) -> Failure:
    return Failure(Exit.REFUSED, Problem(place, cause, hint, tuple(details)))


def refuse_if_any(problems: Iterable[Problem]) -> None:
    if distinct := dict.fromkeys(problems):
        raise Failure(Exit.REFUSED, *distinct)


def as_failure(error: Exception) -> Failure:
    """Convert any error to a Failure that an operator can read."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError):
        place, cause = str(error.filename or ""), error.strerror or str(error)
        return Failure(
            Exit.CHECK_FAILED, Problem(place, cause, "Fix this, and run the command again.")
        )
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    place = f"{trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""
    hint = "This is a bug in llamaops. Please report it, with these lines."
    return Failure(Exit.CHECK_FAILED, Problem(place, repr(error), hint))


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a suggestion to put before a hint, or an empty string."""
    close = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.75)
    return f"Did you mean {close[0]}? " if close else ""


def typo_of(word: str, known: Iterable[str]) -> str:
    """Return the known word that is one slip of the fingers away, or an empty string.

    A slip is a letter that is added, missing, wrong, or swapped with the next.
    """

    def shortened(text: str) -> set[str]:
        return {text, *(text[:place] + text[place + 1 :] for place in range(len(text)))}

    near = shortened(word[:100])
    return next((other for other in known if near & shortened(other)), "")
