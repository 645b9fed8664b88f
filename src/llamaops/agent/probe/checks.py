"""The checks that a probe can run, and the usual lists of them."""

from dataclasses import dataclass

from .. import clock
from ..progress import Reminder
from ..verdict import Verdict
from . import retrieval
from .answers import is_unfinished, is_wrong
from .api import QUICK_TIMEOUT
from .probe import Check, Probe
from .questions import PREAMBLE, SHORT_ANSWER, THINKING_ANSWER, essay, long_preamble, questions
from .ready import Ready
from .speed import Speed

SHORT_REQUEST_TIMEOUT = 10  # seconds for a short request, such as a probe, to end
DEFAULT_UBATCH = 512  # llama-server's
CHAT_TOKENS = 160  # of the context, kept for the chat template, the question and its answer
_HAS_NO_POOLING = "Pooling type 'none'"  # from a chat model that was started with --embeddings


class CardWorks(Check):
    """The card's driver responds. A lost card explains any other fault, so this always runs."""

    is_server_wide = True

    def applies(self, probe: Probe) -> bool:
        return probe.evidence.checks_gpu and probe.evidence.process != "stopped"

    def run(self, probe: Probe) -> None:
        probe.record(card=probe.instance.gpu.read())


class OnGpu(Check):
    """The model's process holds memory on the card."""

    def applies(self, probe: Probe) -> bool:
        return probe.evidence.checks_gpu and probe.is_undecided

    def run(self, probe: Probe) -> None:
        probe.record(presence=probe.instance.presence(probe.evidence.card))


class SameKey(Check):
    """The server was started with the API key that was deployed."""

    is_server_wide = True

    def run(self, probe: Probe) -> Verdict | None:
        container, deployed = probe.instance.container, probe.instance.deployed_key
        key = container.env.get("LLAMA_API_KEY", "") if container else ""
        if not deployed or key == deployed:
            return None
        how = "another API key than the deployed one" if key else "no API key, so anyone can use it"
        return Verdict("unauthorized", f"the server runs with {how}")


class Idle(Check):
    """The running requests make progress. They get the probe's time to end."""

    def run(self, probe: Probe) -> None:
        detector = probe.stall_detector()
        remind = Reminder("waiting")
        started = clock.monotonic()
        while True:
            detector.poll()
            probe.queue.workload = detector.workload
            if not detector.has_requests:
                return probe.record(activity=detector.workload and "idle")
            if detector.has_moved and clock.monotonic() - started >= probe.wait:
                return probe.record(activity="advancing")
            if detector.has_stalled:
                return probe.record(activity="stalled", detail=detector.stall)
            remind("for running requests")
            clock.sleep(0.1 if detector.is_silent else min(0.1 + detector.quiet_for / 5, 2))


@dataclass(frozen=True)
class RightAnswer(Check):
    """The model answers a known question. One wrong answer is followed by a second question."""

    preamble: str = ""

    def run(self, probe: Probe) -> None:
        kind = probe.kind
        style = probe.instance.style
        asked = questions(style, self.preamble) if kind == "chat" else retrieval.questions(kind)
        for question in asked:
            answer = probe.ask(question, SHORT_ANSWER)
            if question.passages and _HAS_NO_POOLING in answer.reply.text:
                probe.record(kind="chat")
                return self.run(probe)
            if is_unfinished(answer):
                answer = probe.ask(answer.question, THINKING_ANSWER)
            probe.record(answers=(*probe.evidence.answers, answer))
            if not is_wrong(answer) or not probe.is_undecided:
                break
        return None


class LongPrompt(Check):
    """The model answers after a prompt that is longer than one physical batch.

    Some builds and drivers give garbage only for such a prompt.
    """

    def applies(self, probe: Probe) -> bool:
        evidence = probe.evidence
        has_room = evidence.context >= 2 * CHAT_TOKENS
        return probe.is_undecided and evidence.kind == "chat" and has_room

    def run(self, probe: Probe) -> None:
        container = probe.instance.container
        ubatch = (container and container.number("-ub", "--ubatch-size")) or DEFAULT_UBATCH
        reply = probe.instance.api.request("/tokenize", QUICK_TIMEOUT, {"content": PREAMBLE})
        tokens = reply.get("tokens")
        paragraph = len(tokens) if isinstance(tokens, list) and tokens else len(PREAMBLE) / 4
        sentence = paragraph / 6  # the most that rounding to whole sentences adds or lacks
        room = probe.evidence.context - CHAT_TOKENS
        paragraphs = min(1.1 * ubatch + sentence, room - sentence) / paragraph
        probe.run(RightAnswer(long_preamble(paragraphs)))


class Drafts(Check):
    """A server that was told to draft does so. With no draft model, it starts and says nothing."""

    def applies(self, probe: Probe) -> bool:
        return probe.verdict.name == "ok" and probe.kind == "chat"

    def run(self, probe: Probe) -> Verdict | None:
        container = probe.instance.container
        kind = (container and container.option("--spec-type")) or "none"
        if kind == "none" or all(it.drafts for it in probe.instance.api.slots(QUICK_TIMEOUT)):
            return None
        return Verdict("unknown", f"SPEC_TYPE is {kind}, but the server does not draft")


class Wake(Check):
    """A sleeping model is woken by a question, since a start must be proven."""

    def applies(self, probe: Probe) -> bool:
        return probe.evidence.service == "asleep"

    def run(self, probe: Probe) -> None:
        probe.record(service="ready")
        for check in (RightAnswer(), *PASSIVE):
            probe.run(check)


class AnswerAndSpeed(Check):
    """Those two checks, for a server that is in use. Both questions join its queue together."""

    def run(self, probe: Probe) -> None:
        if probe.kind == "chat":
            question = next(questions(probe.instance.style))
            probe.queue.plan([(question, THINKING_ANSWER), (essay(), SHORT_ANSWER)])
        try:
            probe.run(RightAnswer())
            probe.run(Speed())
        finally:
            probe.queue.leave()


PASSIVE = (Ready(), CardWorks(), OnGpu())  # these do not use the server's queue
STATUS = (*PASSIVE, SameKey())
HEALTH = (*STATUS, Idle(), RightAnswer(), Speed())
START = (*PASSIVE, Wake(), AnswerAndSpeed())  # for a server that has run before


def gate(speed: Speed) -> tuple[Check, ...]:
    """List the checks for a server that has never run before. It has no other clients."""
    return (*PASSIVE, Wake(), RightAnswer(), LongPrompt(), speed)
