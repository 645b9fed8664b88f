"""Running the checks on the models of the node's own server. The caller holds the `server` lock."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from ..errors import Failure
from ..probe.checks import PASSIVE, START
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..probe.ready import Ready
from ..progress import report
from ..servers.base import Server, chosen
from ..servers.verify import load_and_verify, unload_if_on_demand
from ..stack import server as container
from ..state.checks import CheckResult
from ..state.own_checks import OwnChecks
from .suite import Suite, checks_for

S = TypeVar("S", bound=Server)


class Subject(Generic[S]):
    """One model that is being checked. With `may_restart`, a server that a check breaks is restarted."""

    def __init__(self, server: S, instance: Instance, *, may_restart: bool) -> None:
        self.server = server
        self.as_found = instance
        self.name = instance.name
        self.profile = instance.profile
        self.kind = Probe(instance).kind
        self._may_restart = may_restart
        self.last: Probe | None = None  # None if it was never asked

    @property
    def has_failed(self) -> bool:
        """Return whether its last probe found a fault that matters here."""
        return self.last is not None and self.last.verdict.name not in ("ok", "slow", "busy")

    def probe(self) -> Probe | None:
        """Load and probe the model. Return None if it has failed.

        The watchdog takes no request from before a probe for a client's.
        """
        instance = self.server.instance(self.name, [Ready()], math.inf)
        self.last = load_and_verify(self.server, instance, START)
        return None if self.has_failed else self.last

    def recover(self) -> Probe | None:
        probe = self.probe()
        if probe or not (self._may_restart and self.last and self.last.verdict.is_fault):
            return probe
        report("note", f"a check has left the server {self.last.verdict.name}, so it is restarted")
        with suppress(Failure):  # the verdict will say why it did not start
            container.restart()
        return self.probe()


def subjects(server: S, model: str = "", *, may_restart: bool) -> list[Subject[S]]:
    """List the deployed models. The first ones come last, so that they are left loaded."""
    instances = chosen(server.instances(PASSIVE), model)
    deployed = [it for it in instances if it.is_deployed] or instances
    return [Subject(server, it, may_restart=may_restart) for it in reversed(deployed)]


def examine(
    subject: Subject[S],
    own_checks: OwnChecks,
    before: Sequence[CheckResult],
    is_wanted: Callable[[CheckResult], bool] = lambda _: True,
) -> list[CheckResult]:
    """Run the wanted checks. There are no results if the model does not answer."""
    every = checks_for(subject.kind, own_checks)
    checks = [check for check in every if is_wanted(check.blank(subject.profile))]
    if not checks or not (probe := subject.probe()):
        return []
    results = Suite(probe, subject.recover).run(checks, before)
    if last := subject.probe():
        unload_if_on_demand(subject.as_found, last)
    return results
