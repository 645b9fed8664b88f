"""What the watchdog needs of the thing that it guards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..probe.api_probe import ApiProbe
from ..probe.health import Health

Diagnostics = dict[str, str]  # file names, and their text


@dataclass(frozen=True)
class Remedy:
    action: str  # restart, unload or restart-docker
    words: str
    apply: Callable[[], Health]  # does it, and then insists on a real answer

    @property
    def verb(self) -> str:
        return "unloading" if self.action == "unload" else "restarting"


class Target(ABC):
    @abstractmethod
    def check(self, *, urgent: bool, warn: Callable[[str], None]) -> Health | None:
        """Look, and ask if that is due. None if nothing was learnt. `warn` takes a suspicion."""

    @abstractmethod
    def confirm(self) -> Health:
        """Look at a fault a second time. The caller holds the lock."""

    @abstractmethod
    def diagnostics(self) -> Diagnostics:
        """The evidence that a restart would destroy."""

    @abstractmethod
    def remedies(self) -> Iterator[Remedy]:
        """The mildest first. Each later one is offered only if it can help what is left."""

    @abstractmethod
    def is_verified(self) -> bool:
        """Whether the last verdict proves that an earlier fault is gone."""


def stall_factor(first: ApiProbe) -> float:
    """The share of the stall time that a second look gets."""
    return 1 / 8 if first.verdict.name in ("wedged", "garbage") else 1


def is_confirmed(first: ApiProbe, second: ApiProbe) -> bool:
    """Only progress overturns a hang, and only an answer overturns garbage: a queue does not."""
    if first.verdict.name == "wedged":
        return second.verdict.name == "wedged" or (second.timed_out and second.is_undecided)
    no_answer = second.timed_out and second.verdict.name != "garbage"
    return first.verdict.name == "garbage" and no_answer
