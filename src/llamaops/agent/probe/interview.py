"""Gathering the evidence that a server's API gives. Each step stops once there is a verdict."""

import time
from dataclasses import replace
from typing import Any

from ..progress import Reminder
from ..settings import ProbeStyle
from ..system import polling
from .api import Api, Reply, Workload
from .marking import is_right, is_unfinished, is_wrong
from .questions import SHORT_ANSWER, THINKING_ANSWER, Answer, Question, ask, essay, questions
from .verdict import Evidence, Verdict, judge

QUICK = 5  # seconds for a request that does not go through the server's queue


class Interview:
    def __init__(
        self, api: Api, evidence: Evidence, stall: float, style: ProbeStyle, model: str = ""
    ) -> None:
        self.api, self.evidence, self.stall, self.style = api, evidence, stall, style
        self.model = model
        self.workload: Workload | None = None

    @property
    def verdict(self) -> Verdict:
        return judge(self.evidence)

    @property
    def is_open(self) -> bool:
        """Nothing has been found against asking more."""
        return self.verdict.name in ("unknown", "ok")

    def note(self, **facts: Any) -> None:
        self.evidence = replace(self.evidence, **facts)

    def knock(self, timeout: float = QUICK) -> Reply:
        """/props neither queues nor wakes a sleeping model, and unlike /health it tests the key."""
        reply = self.api.request("/props", timeout)
        self._note_service(reply)
        return reply

    def watch(self, patience: float = 0) -> None:
        """See whether requests advance. Give them `patience` seconds to end."""
        started = moved = time.monotonic()
        remind, before = Reminder("waiting"), None
        while (left := moved + self.stall - time.monotonic()) > 0:
            try:
                now = self.workload = self.api.workload(max(left, 1))
            except TimeoutError:
                break
            if now is None or not now.requests:
                self.note(activity=now and "idle")
                return
            if before and now != before:
                moved = time.monotonic()
                if moved - started >= patience:
                    self.note(activity="advancing")
                    return
            before = now
            remind(f"for {now.requests} running or queued requests")
            time.sleep(0.1)
        self.note(activity="stalled", detail=f"no sign of progress for {self.stall:.0f} s")

    def quiz(self, preamble: str = "") -> None:
        for question in questions(self.style, preamble):
            if not self.is_open:
                return
            answer = self._ask(question, SHORT_ANSWER)
            if is_unfinished(answer):
                answer = self._ask(question, THINKING_ANSWER)
            self.note(answers=(*self.evidence.answers, answer))
            if not is_wrong(answer):
                return

    def measure(self, tokens: int = SHORT_ANSWER) -> Answer | None:
        """Time an essay, and again if it is under the floor. The quiz was the warm-up."""
        for _ in range(2):
            if not self.is_open or not any(map(is_right, self.evidence.answers)):
                break
            answer = self._ask(essay(), tokens)
            self.note(answers=(*self.evidence.answers, answer))
            if answer.speed < self.evidence.floor and self._has_company():
                self.watch()  # requests that share the card slow each other
            elif answer.speed:
                self.note(speeds=(*self.evidence.speeds, answer.speed))
                if answer.speed >= self.evidence.floor:
                    return answer
        return None

    def _ask(self, question: Question, tokens: int) -> Answer:
        answer = ask(self.api, question, tokens, self.stall, self.model)
        self._note_service(answer.reply, answering=True)
        if answer.reply.trouble == "timeout":  # in a queue, that is no evidence of a hang
            self.watch()
            if self.evidence.activity is None:
                self.note(activity="stalled", detail=str(answer.reply))
        return answer

    def _has_company(self) -> bool:
        for left in polling(1, 0.2):  # long enough to see a client that sends request after request
            try:
                workload = self.api.workload(left + QUICK)
            except TimeoutError:
                return True
            if workload and workload.requests:
                return True
        return False

    def _note_service(self, reply: Reply, *, answering: bool = False) -> None:
        if reply.trouble in ("closed", "broken"):
            self.note(service="closed", activity=None, detail=str(reply))
        elif reply.status in (401, 403):
            self.note(service="unauthorized")
        elif reply.status == 503:
            self.note(service="loading", detail="the model does not finish loading")
        elif not answering:
            awake = "asleep" if reply.get("is_sleeping") is True else "ready"
            self.note(service="silent" if reply.trouble else awake, detail=str(reply))
