"""The ways in which a check ends without passing. The message is the result's detail."""

from typing import ClassVar

from ..state.checks import Result


class NotPassed(Exception):
    result: ClassVar[Result]
    output: tuple[str, ...] = ()  # a program's last lines


class Failed(NotPassed):
    """The reply is wrong."""

    result = "failed"


class Skipped(NotPassed):
    """The reply proves nothing either way, so it is never a loss."""

    result = "skipped"


class Absent(NotPassed):
    """The server does not offer this. That is a loss only if the release before offered it."""

    result = "absent"


class Refused(Failed):
    """The server has replied with an error."""


class Slipped(Failed):
    """The reply has the right form, but not the right words. A sound model can do that by chance."""
