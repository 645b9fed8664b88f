"""Running a benchmark's levels in turn. It stops at the first probe that finds a fault."""

import itertools
import random
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .. import clock, progress
from ..probe import retrieval
from ..probe.api import QUICK_TIMEOUT, Api, Workload
from ..probe.questions import Question
from ..profile.types import Kind
from ..progress import Reminder, report
from ..verdict import Verdict
from . import text
from .results import LevelResult, Round, describe_fault
from .spec import BenchSpec, Capacity, Level, plan
from .stream import Stream

CHARACTERS_PER_TOKEN = 4.3  # assumed for a server that has no /tokenize
PASSAGES = 8  # in each request to an embedding or rerank model
MAX_RETRIES = 2  # for each level
POLL_SECONDS = 5  # seconds


@dataclass(frozen=True)
class Observation:
    """What can be seen of a server without asking it anything."""

    vram_mib: int | None = None
    trouble: str = ""


class BenchTarget(ABC):
    """A server that has just passed a probe."""

    api: Api
    capacity: Capacity
    stall: float  # seconds in which some request must advance
    model: str = ""
    kind: Kind = "chat"

    @abstractmethod
    def probe(self) -> Verdict: ...

    def observe(self) -> Observation:
        return Observation()


def measure(target: BenchTarget, spec: BenchSpec) -> tuple[list[LevelResult], Verdict]:
    levels, requests, found = plan(spec, target.capacity, target.kind), Requests(target), []
    for level in levels:
        each = f"up to {level.tokens} tokens" if level.tokens else f"{PASSAGES} passages"
        report("timing", f"{level}: {level.runs * level.concurrency} of {each}")
        before = _counters(target.api)
        rounds, trouble, redone = _rounds(target, level, requests, spec.seed)
        shared = not redone and _had_other_clients(rounds, before, _counters(target.api))
        verdict = target.probe()
        found.append(LevelResult.of(level, rounds, describe_fault(verdict) or trouble, shared))
        if found[-1].spoiled or progress.abandoned.is_set():
            break
    return found, verdict


class Requests:
    def __init__(self, target: BenchTarget) -> None:
        self._model, self._is_llama = target.model, target.capacity.slots is not None
        self._kind = target.kind
        sample = text.filler(0, 20_000)
        tokens = target.api.request("/tokenize", QUICK_TIMEOUT, {"content": sample}).get("tokens")
        self._token = (
            len(sample) / len(tokens)
            if tokens and isinstance(tokens, list)
            else CHARACTERS_PER_TOKEN
        )

    def body(self, level: Level, seed: int) -> dict[str, Any]:
        """Build a request.

        Only its first words vary between benchmarks, so that two can be compared.
        """
        if self._kind != "chat":
            length = int(level.depth * self._token)
            passages = (
                text.filler(seed * PASSAGES + it, length + 200)[:length] for it in range(PASSAGES)
            )
            question = Question("What happened?", kind=self._kind, passages=tuple(passages))
            return retrieval.request_body(question, self._model)
        characters = int(level.depth * self._token)
        if level.has_code_word:
            content = text.prompt_with_code_word(seed, characters)
        else:
            content = text.prompt(random.randrange(10**6), seed, characters)
        return {
            "messages": [{"role": "user", "content": content}],
            "max_tokens": level.tokens,
            "temperature": 0.7,  # at 0 a model can loop, and a loop is easy to draft
            "seed": seed,
            "stream": True,
            "stream_options": {"include_usage": True},
            **({"chat_template_kwargs": {"enable_thinking": False}} if level.has_code_word else {}),
            **({"model": self._model} if self._model else {}),
            **({"cache_prompt": False, "return_progress": True} if self._is_llama else {}),
        }


def _rounds(
    target: BenchTarget, level: Level, requests: Requests, seed: int
) -> tuple[list[Round], str, int]:
    """Run one level. Return its rounds, the fault that ended it early, and how many were repeated."""
    rounds, trouble, redone, seeds = list[Round](), "", 0, itertools.count(seed)
    while len(rounds) < level.runs and not trouble and not progress.abandoned.is_set():
        bodies = [requests.body(level, next(seeds)) for _ in range(level.concurrency)]
        one, trouble = _round(target, level, bodies)
        if suspect := [sample for sample in one.samples if sample.failure or sample.is_odd]:
            trouble = trouble or describe_fault(target.probe())
            if not trouble and redone < MAX_RETRIES and all(sample.is_odd for sample in suspect):
                why = suspect[0].failure or "the answer was too short to time"
                report("note", f"{why}, but the server is healthy, so that round is repeated")
                redone += 1
                continue
        rounds.append(one)
    return rounds, trouble, redone


def _round(target: BenchTarget, level: Level, bodies: list[dict[str, Any]]) -> tuple[Round, str]:
    words = [text.code_word(body["seed"]) if level.has_code_word else "" for body in bodies]
    streams = [
        Stream(target.api, body, target.kind, word)
        for body, word in zip(bodies, words, strict=True)
    ]
    started, remind, observations = clock.monotonic(), Reminder("timing", every=30), []
    with ThreadPoolExecutor(len(streams)) as pool:
        running, why = (
            [pool.submit(stream.run) for stream in streams],
            "the benchmark was cancelled",
        )
        try:
            while wait(running, min(POLL_SECONDS, target.stall)).not_done:
                observations.append(target.observe())
                remind(f"{level}: {streams[0].progress}")
                # Each batch of a long prompt takes longer than the last.
                timeout = max(target.stall, *(4 * stream.longest_step for stream in streams))
                if clock.monotonic() - max(stream.heard_at for stream in streams) > timeout:
                    why = f"no sign of progress for {timeout:.0f} s"
                    break
                if observations[-1].trouble or progress.abandoned.is_set():
                    break
        finally:
            seconds = clock.monotonic() - started
            for stream, job in zip(streams, running, strict=True):
                if not job.done():
                    stream.cut(why)
    observations.append(target.observe())
    vram = max((observation.vram_mib or 0 for observation in observations), default=0) or None
    trouble = next((observation.trouble for observation in observations if observation.trouble), "")
    return Round([job.result() for job in running], seconds, vram), trouble


def _counters(api: Api) -> Workload | None:
    with suppress(TimeoutError):
        if (work := api.workload(QUICK_TIMEOUT)) and work.counters:
            return work
    return None


def _had_other_clients(
    rounds: list[Round], before: Workload | None, after: Workload | None
) -> bool:
    samples = [sample for one in rounds for sample in one.samples]
    if before is None or after is None or any(sample.failure for sample in samples):
        return False
    return after.has_served_others(before, sum(sample.tokens for sample in samples))
