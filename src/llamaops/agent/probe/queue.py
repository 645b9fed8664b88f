"""Sending questions to a model, and waiting in its queue for as long as it makes progress."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace

from .. import clock
from ..progress import Reminder, duration
from ..system.http import PendingRequest, timed_out
from . import retrieval
from .api import QUICK_TIMEOUT, Workload
from .instance import Instance
from .questions import CHAT, Answer, Question, read_answer, request_body
from .stall import StallDetector

QUEUE_TIMEOUT = 6 * 3600  # seconds that a probe waits at most, however well the server advances
# llama-server sees that a waiting client has left only after a second with no reply to anyone.
POLL_SECONDS = 2

Planned = tuple[Question, int]  # and its limit in tokens


@dataclass(frozen=True)
class _Sent:
    question: Question
    tokens: int
    request: PendingRequest


class Queue:
    def __init__(
        self, instance: Instance, new_detector: Callable[[], StallDetector], stall: float
    ) -> None:
        self._instance = instance
        self._new_detector = new_detector
        self._stall = stall
        self._speed = 0.0  # of the last answer
        self._planned: list[Planned] = []
        self._queued: list[_Sent] = []
        # While this returns True, a question keeps its place behind other requests. Without it,
        # the question is withdrawn after the stall time.
        self.stays: Callable[[], bool] | None = None
        self.workload: Workload | None = None  # the last that was seen during a wait
        self.was_crowded = False
        # The CPU time of the server's other models, at moments of the last request.
        self.siblings_work: dict[float, float] = {}

    def plan(self, questions: list[Planned]) -> None:
        """Declare the questions to come. If others use the server, they all join the queue at once.

        They then wait for one round of the queue together, and not for one round each.
        """
        self._planned = questions

    def leave(self) -> None:
        """Withdraw the planned questions whose answers were not needed."""
        for sent in self._queued:
            sent.request.close()
        self._planned = []
        self._queued = []

    def ask(self, question: Question, tokens: int) -> Answer:
        """Send a question, and wait for its answer.

        If this kind of question is already in the server's queue, wait for that one.
        """
        self.siblings_work = {clock.monotonic(): self._instance.siblings().cpu_seconds()}
        sent = self._take_queued(question) or self._send(question, tokens)
        with closing(sent.request):
            answer = self._await(sent)
        self._speed = answer.speed or self._speed
        return answer

    def post_as_client(self, path: str, bodies: Sequence[object], tokens: int) -> list[Answer]:
        """Send requests together to the address that clients use, and wait for each reply."""
        api = self._instance.client_api
        with ExitStack() as sent:
            requests = [sent.enter_context(closing(api.send(path, body))) for body in bodies]
            return [self._await(_Sent(Question(""), tokens, it)) for it in requests]

    def read_workload(self, timeout: float = QUICK_TIMEOUT) -> Workload | None:
        with suppress(TimeoutError):
            return self._instance.workload(timeout)
        return Workload(requests=1)  # only a working server is silent

    def _take_queued(self, question: Question) -> _Sent | None:
        if self._planned and (work := self.read_workload()) and work.requests:
            self._queued = [self._send(*planned) for planned in self._planned]
            self.was_crowded = True
        self._planned = []
        for sent in self._queued:
            if bool(sent.question.expected) == bool(question.expected):
                self._queued.remove(sent)
                return sent
        return None

    def _send(self, question: Question, tokens: int) -> _Sent:
        api, model = self._instance.api, self._instance.model
        if question.passages:
            request = api.send(
                retrieval.PATHS[question.kind], retrieval.request_body(question, model)
            )
        else:
            request = api.send(CHAT, request_body(question, tokens, model))
        return _Sent(question, tokens, request)

    def _await(self, sent: _Sent) -> Answer:
        """Wait for a reply for as long as the server makes progress. A queue is not a hang."""
        started = clock.monotonic()
        remind = Reminder("waiting")
        detector = self._new_detector()
        while not (reply := sent.request.wait(min(POLL_SECONDS, self._stall))):
            detector.poll()
            if reply := sent.request.wait(0):
                break
            self.workload = detector.workload
            self.siblings_work[clock.monotonic()] = self._instance.siblings().cpu_seconds()
            waited = clock.monotonic() - started
            if given_up := self._give_up(sent, detector, waited):
                return given_up
            is_alone = self.workload and self.workload.requests < 2
            reason = "for the answer" if is_alone else "behind other requests"
            remind(f"{reason}, {duration(waited)} so far")
        reply = self._instance.api.discreet(reply)
        if sent.question.passages:
            return retrieval.read_answer(sent.question, reply)
        return read_answer(sent.question, reply, sent.tokens)

    def _give_up(self, sent: _Sent, detector: StallDetector, waited: float) -> Answer | None:
        """Return the lack of an answer, if the wait should end now."""
        unanswered = Answer(sent.question, timed_out(waited))
        limit = self._time_for(sent.tokens)
        if detector.shows_nothing:
            return unanswered if waited >= limit else None
        if detector.has_stalled:
            return replace(unanswered, stall=detector.stall)
        if self._should_withdraw(detector, is_late=waited >= limit):
            return replace(unanswered, is_withdrawn=True)
        longest = QUEUE_TIMEOUT if self.stays else limit + 10 * sent.tokens
        return unanswered if waited >= longest else None

    def _should_withdraw(self, detector: StallDetector, *, is_late: bool) -> bool:
        if self.stays:
            return not self.stays()
        has_company = detector.workload is not None and detector.workload.requests != 1
        return has_company and detector.has_moved and is_late

    def _time_for(self, tokens: int) -> float:
        """Return the seconds allowed for an answer. A slow server gets enough to be judged."""
        return max(self._stall, 3 * tokens / max(self._speed, 0.1)) if self._speed else self._stall
