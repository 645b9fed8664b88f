"""Gathering the evidence that a server's API gives. Each step stops once there is a verdict."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..progress import Reminder
from ..settings import ProbeStyle
from ..system import clock
from ..system.clock import polling
from ..web import Reply
from .api import QUICK, Api, Workload
from .judge import Evidence, judge
from .marking import is_right, is_unfinished, is_wrong
from .questions import SHORT_ANSWER, THINKING_ANSWER, Answer, Question, ask, essay, questions
from .verdict import Verdict


class Interview:
    def __init__(
        self, api: Api, evidence: Evidence, stall: float, style: ProbeStyle, model: str = ""
    ) -> None:
        self.api, self.evidence, self.stall, self.style = api, evidence, stall, style
        self.model = model
        self.workload: Workload | None = None
        self.has_one_slot = False

    @property
    def verdict(self) -> Verdict:
        return judge(self.evidence)

    @property
    def is_open(self) -> bool:
        """Nothing has been found against asking more."""
        return self.verdict.name in ("unknown", "ok") and not self.evidence.obstacle

    @property
    def was_kept_waiting(self) -> bool:
        answers = self.evidence.answers
        return bool(answers) and answers[-1].reply.trouble == "timeout"

    def note(self, **facts: Any) -> None:
        self.evidence = replace(self.evidence, **facts)

    def knock(self, timeout: float = QUICK) -> Reply:
        """/props neither queues nor wakes a sleeping model, and unlike /health it tests the key."""
        reply = self.api.request("/props", timeout)
        self._note_service(reply)
        self.has_one_slot = reply.get("total_slots") == 1
        return reply

    def watch(self, patience: float = 0) -> None:
        """See whether requests advance. Give them `patience` seconds to end."""
        started = moved = clock.monotonic()
        remind, seen, timeout = Reminder("waiting"), dict[str, object](), min(QUICK, self.stall)
        silent = False
        while True:
            was_silent = silent
            try:
                self.workload, silent = self.api.workload(timeout), False
                if not self.workload or not self.workload.requests:
                    self.note(activity=self.workload and "idle")
                    return
                signs = self.workload.signs
            except TimeoutError:
                signs, silent = {}, True
            if (now := clock.monotonic()) - moved > 1:
                signs["log"] = self._last_logged()
            batch_ended = was_silent and not silent  # older builds reply only then
            if batch_ended or any(seen.get(name, sign) != sign for name, sign in signs.items()):
                moved = now
                if now - started >= patience:
                    self.note(activity="advancing")
                    return
            if now - moved >= self.stall:
                self.note(activity="stalled", detail=f"no sign of progress for {self.stall:.0f} s")
                return
            seen |= signs
            timeout = max(moved + self.stall - now, 1)
            remind("for running requests")
            clock.sleep(min(0.1 + (now - moved) / 5, 2))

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
            before = self._peek()
            crawls = 0 < 2 * self.evidence.answers[-1].speed < self.evidence.floor
            answer = self._ask(
                essay(), SHORT_ANSWER // 2 if crawls and tokens == SHORT_ANSWER else tokens
            )
            self.note(answers=(*self.evidence.answers, answer))
            if not answer.speed:
                continue
            if answer.speed < self.evidence.floor and self._had_company(before, answer):
                self.note(activity="advancing")  # requests that share the card slow each other
                break
            self.note(speeds=(*self.evidence.speeds, answer.speed))
            if answer.speed >= self.evidence.floor:
                return answer
        return None

    def _ask(self, question: Question, tokens: int) -> Answer:
        answer = self._request(question, tokens)
        self._note_service(answer.reply, answering=True)
        if answer.reply.trouble == "timeout":
            self._explain_silence(answer.reply)
        return answer

    def _request(self, question: Question, tokens: int) -> Answer:
        """A server that is known to crawl gets the time to finish, or it could not be called slow."""
        speed = self.evidence.answers[-1].speed if self.evidence.answers else 0
        crawl = 2 * tokens / max(speed, 0.1) if 0 < speed < self.evidence.floor else 0
        return ask(self.api, question, tokens, self.stall + crawl, self.model)

    def _explain_silence(self, reply: Reply) -> None:
        """A probe that has waited in a queue is no evidence of a hang."""
        before = self.workload
        self.watch()
        after, activity = self.workload, self.evidence.activity
        if activity == "idle" and before and after and before.decodes == after.decodes is not None:
            self.note(activity="stalled", detail=f"it took up no work, and gave {reply}")
        elif activity == "idle":
            self.note(activity="advancing")  # the queue has only just run out
        elif activity is None and self.evidence.process is None:  # a bare URL shows nothing else
            self.note(activity="stalled", detail=str(reply))

    def _last_logged(self) -> str:
        return ""

    def _peek(self, timeout: float = QUICK) -> Workload | None:
        with suppress(TimeoutError):
            return self.api.workload(timeout)
        return Workload(requests=1)  # only a server at work is silent

    def _had_company(self, before: Workload | None, answer: Answer) -> bool:
        if self.has_one_slot:
            return False  # the others wait their turn, and the server's clock leaves that out
        for _ in polling(1, 0.2):  # long enough to see a client that sends request after request
            after = self._peek()
            if not before or not after:
                return False
            if before.requests or after.requests or after.has_served_others(before, answer.tokens):
                return True
        return False

    def _note_service(self, reply: Reply, *, answering: bool = False) -> None:
        if reply.trouble == "closed" or (reply.trouble == "broken" and not answering):
            self.note(service="closed", activity=None, detail=str(reply))
        elif reply.trouble == "broken":  # a server that died, or only a connection?
            self.knock()
        elif reply.status in (401, 403):
            self.note(service="unauthorized")
        elif reply.status == 503:
            self.note(service="loading", detail="the model does not finish loading")
        elif not answering:
            awake = "asleep" if reply.get("is_sleeping") is True else "ready"
            self.note(service="silent" if reply.trouble else awake, detail=str(reply))
