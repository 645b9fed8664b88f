"""The list of checks, and running them on one model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..probe.probe import Probe
from ..profile.types import Kind
from ..progress import Reminder
from ..state.checks import CheckResult, carried, counterpart, loss
from ..state.own_checks import OwnChecks
from . import answers, image, own, slots, tools, vectors
from .client import Client
from .outcomes import NotPassed, Slipped

TRIES_FOR_WORDS = 4  # a wrong form gets two


@dataclass(frozen=True)
class ClientCheck:
    name: str
    part: str
    ask: Callable[[Client], str | CheckResult]  # returns what has passed, or raises NotPassed

    def blank(self, model: str) -> CheckResult:
        return CheckResult(self.name, "skipped", "", self.part, model)


CHECKS: dict[Kind, tuple[ClientCheck, ...]] = {
    "chat": (
        ClientCheck("content", "plain", answers.plain),
        ClientCheck("content", "thinking", answers.with_thinking),
        ClientCheck("content", "late system message", answers.late_system_message),
        ClientCheck("stream", "", answers.stream),
        ClientCheck("tools", "call", tools.call),
        ClientCheck("tools", "streamed call", tools.streamed_call),
        ClientCheck("tools", "call after thinking", tools.call_after_thinking),
        ClientCheck("tools", "result", tools.result),
        ClientCheck("json", "", answers.schema),
        ClientCheck("cache", "", slots.cache),
        ClientCheck("long-answer", "", answers.long_answer),
        ClientCheck("slots", "", slots.overlapping),
        ClientCheck("image", "", image.colour),
    ),
    "embedding": (ClientCheck("vectors", "", vectors.sample),),
    "rerank": (),
}


def checks_for(kind: Kind, own_checks: OwnChecks) -> Iterator[ClientCheck]:
    """An edit of the operator's folder makes its checks new ones, which have never passed."""
    yield from CHECKS[kind]
    for name in own_checks.names:
        yield ClientCheck(name, own_checks.digest, partial(own.program, own_checks, name))


class Suite:
    """Runs checks on one model. A failure may have left the server broken, so `recover` follows it.

    `recover` returns a new probe that has had a right answer, or None if there can be none.
    """

    def __init__(self, probe: Probe, recover: Callable[[], Probe | None]) -> None:
        self._client = Client(probe)
        self._model = probe.instance.profile
        self._recover = recover
        self._is_broken = False
        self._has_slipped = False  # in the last try
        self._remind = Reminder("checking")

    def run(
        self, checks: Sequence[ClientCheck], before: Sequence[CheckResult]
    ) -> list[CheckResult]:
        """Run the checks. One that worked before counts as failed only if it fails again."""
        start = self._start()
        results = {check: self._try(check) for check in checks}
        earlier = {check: counterpart(result, before) for check, result in results.items()}
        lost = [check for check in checks if loss(earlier[check], results[check])]
        # If the server died, the requests before the one that failed may be the cause.
        repeated = checks if lost and self._start() != start else lost
        for check in repeated:
            second = self._try_again(check)
            if check in lost and not (loss(earlier[check], second) or self._is_broken):
                results[check] = second
        return [carried(before, result) for result in results.values()]

    def _try_again(self, check: ClientCheck) -> CheckResult:
        for attempt in range(1, TRIES_FOR_WORDS):
            result = self._try(check, attempt)
            if not self._has_slipped:
                break
        return result

    def _try(self, check: ClientCheck, attempt: int = 0) -> CheckResult:
        blank = check.blank(self._model)
        self._client.attempt = attempt
        self._has_slipped = False
        if self._is_broken:
            return replace(blank, detail="the server no longer answers")
        self._remind(f"what clients ask of {self._model or 'the model'}: {check.name}")
        try:
            passed = check.ask(self._client)
        except NotPassed as outcome:
            self._has_slipped = isinstance(outcome, Slipped)
            if outcome.result == "failed":
                probe = self._recover()
                self._client.probe = probe or self._client.probe
                self._is_broken = not probe
            return replace(blank, result=outcome.result, detail=str(outcome), output=outcome.output)
        if isinstance(passed, CheckResult):
            return replace(passed, model=self._model)
        return replace(blank, result="passed", detail=passed)

    def _start(self) -> str:
        container = self._client.probe.instance.container
        return container.started_at if container else ""
