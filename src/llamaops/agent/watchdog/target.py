"""The interface of what the watchdog watches: the deployed llama-server, or another engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..errors import Exit, Failure, Problem
from ..probe.api_probe import ApiProbe
from ..probe.health import Health
from ..system.commands import ANY_STATUS, run
from ..system.redact import command_name

Diagnostics = dict[str, str]  # file names, and their text


@dataclass(frozen=True)
class Remedy:
    action: str  # restart, unload, reload or restart-docker
    words: str
    apply: Callable[[], Health]  # applies the remedy, and then probes the server

    @property
    def verb(self) -> str:
        return f"{self.action}ing" if self.action in ("unload", "reload") else "restarting"


class Target(ABC):
    model = ""  # its name, if it is one model of a router

    def models(self) -> list[str] | None:
        """After a check, list the models of a router. Return None if they are not known now."""
        return []

    def model_target(self, name: str) -> "Target":
        raise LookupError(f"{name} is not one of its models")

    @abstractmethod
    def check(self, *, urgent: bool, warn: Callable[[str], None]) -> Health | None:
        """Check the target, and probe it if that is due. Return None if nothing was learnt.

        `warn` is called with each anomaly in its traffic.
        """

    @abstractmethod
    def confirm(self) -> Health:
        """Check a fault a second time. The caller holds the lock."""

    @abstractmethod
    def diagnostics(self) -> Diagnostics:
        """Collect the evidence that a restart would destroy."""

    @abstractmethod
    def remedies(self) -> Iterator[Remedy]:
        """Yield the remedies, mildest first.

        A later one is offered only if it can help with what remains.
        """

    @abstractmethod
    def is_verified(self) -> bool:
        """Say whether the last verdict proves that an earlier fault is gone."""


def stall_factor(first: ApiProbe) -> float:
    """Return the share of the stall time that a second check gets."""
    return 1 / 8 if first.verdict.name in ("wedged", "garbage") else 1


def is_confirmed(first: ApiProbe, second: ApiProbe) -> bool:
    """Say whether the first verdict stands.

    Only progress clears a hang, and only an answer clears garbage.
    """
    if first.verdict.name == "wedged":
        return second.verdict.name == "wedged" or (second.timed_out and second.is_undecided)
    no_answer = second.timed_out and second.verdict.name != "garbage"
    return first.verdict.name == "garbage" and no_answer


def run_restart_command(argv: tuple[str, ...]) -> None:
    """Run the operator's command. Its arguments and its output stay out of the log and the alerts."""
    if status := run(*argv, timeout=600, accept=ANY_STATUS).status:
        hint = "Run watchdog_restart_command by hand, to see why."
        raise Failure(Exit.CHECK_FAILED, Problem(command_name(argv), f"exited {status}", hint))
