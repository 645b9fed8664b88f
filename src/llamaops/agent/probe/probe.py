"""A probe: it runs a list of checks on one model, and collects the evidence for a verdict."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, ClassVar, cast

from ..profile.types import Kind
from ..verdict import Verdict
from . import service
from .api import QUICK_TIMEOUT
from .instance import Instance
from .judge import judge
from .questions import Answer, Question
from .queue import Queue
from .stall import StallDetector


class Check(ABC):
    """One thing to find out about a model."""

    # True if it concerns the whole server. For several models, it is then run on the server first.
    is_server_wide: ClassVar[bool] = False

    def applies(self, probe: "Probe") -> bool:
        return probe.is_undecided

    @abstractmethod
    def run(self, probe: "Probe") -> Verdict | None:
        """Record evidence for `judge`, or return a verdict on a fault that it has judged itself."""


class Probe:
    """Collects evidence about one model.

    A load or a running request gets `wait` seconds to end. `stall_share` shortens the time after
    which the model counts as hung.
    """

    def __init__(self, instance: Instance, wait: float = 0, stall_share: float = 1) -> None:
        self.instance = instance
        self.evidence = instance.found
        self.wait = wait
        self.stall_share = stall_share
        self.stall = stall_share * instance.stall
        self.queue = Queue(instance, self.stall_detector, self.stall)

    @property
    def verdict(self) -> Verdict:
        return judge(self.evidence)

    @property
    def is_undecided(self) -> bool:
        """Return True if no fault has been found so far, and more can be checked."""
        evidence = self.evidence
        return self.verdict.name in ("unknown", "ok") and not (
            evidence.obstacle or evidence.finding
        )

    @property
    def kind(self) -> Kind:
        return cast(Kind, self.evidence.kind)

    @property
    def timed_out(self) -> bool:
        answers = self.evidence.answers
        return bool(answers) and answers[-1].reply.trouble == "timeout"

    def examine(
        self, checks: Iterable[Check], stays_in_queue: Callable[[], bool] | None = None
    ) -> "Probe":
        """Run each check that applies, unless it was run while the model was being found."""
        self.queue.stays = stays_in_queue
        for check in checks:
            if type(check) not in self.instance.found.checked:
                self.run(check)
                self.record(checked=(*self.evidence.checked, type(check)))
        return self

    def run(self, check: Check) -> None:
        if check.applies(self) and (finding := check.run(self)):
            self.record(finding=finding)

    def record(self, **facts: Any) -> None:
        self.evidence = replace(self.evidence, **facts)

    def look(self, timeout: float = QUICK_TIMEOUT) -> None:
        self.evidence = self.instance.look(self.evidence, timeout)

    def ask(self, question: Question, tokens: int) -> Answer:
        """Ask a question, and record what the reply shows of the server. The caller judges it."""
        waits = self.queue.stays is not None
        answer = self.instance.ask(question, tokens, self.stall, waits=waits)
        answer = answer or self.queue.ask(question, tokens)
        self.evidence = service.after_answer(self.evidence, answer.reply)
        if answer.stall:
            self.record(activity="stalled", detail=answer.stall)
        elif answer.is_withdrawn:
            self.record(activity="advancing")
        elif answer.reply.trouble == "broken":  # the server may have died, or only the connection
            self.look()
            if self.evidence.service == "loading":
                self.evidence = service.after_death(self.evidence)
        elif answer.reply.trouble == "timeout" and self._has_only_the_api():
            self.record(activity="stalled", detail=str(answer.reply))
        return answer

    def stall_detector(self) -> StallDetector:
        return StallDetector(self.instance, self.evidence.context, self.stall_share)

    def _has_only_the_api(self) -> bool:
        return self.is_undecided and self.evidence.process is None and not self.queue.workload
