"""The results of a benchmark. Failed requests are counted, but are left out of every speed. Pure."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..state import history
from ..verdict import Verdict
from .spec import Level
from .stream import Sample


@dataclass(frozen=True)
class Stats:
    median: float
    low: float
    high: float
    noise: float | None  # how far the median may be off; None with under three values

    @staticmethod
    def of(values: Iterable[float]) -> "Stats | None":
        if not (found := sorted(filter(None, values))):
            return None
        noise = None
        if len(found) >= 3:  # the notch of a box plot, which one stray value does not stretch
            lower, _, upper = statistics.quantiles(found, method="inclusive")
            noise = 1.58 * (upper - lower) / math.sqrt(len(found))
        return Stats(statistics.median(found), found[0], found[-1], noise)


@dataclass(frozen=True)
class Round:
    """The requests that were sent together."""

    samples: list[Sample]
    seconds: float
    vram_mib: int | None


@dataclass(frozen=True)
class LevelResult:
    level: Level
    requests: int
    failures: list[str]  # one for each request that failed
    spoiled: str = ""  # why the level has no results, even if its requests succeeded
    prompt_tokens: int = 0  # medians, of one request
    tokens: int = 0
    prompt: Stats | None = None  # tokens a second, of one request
    generation: Stats | None = None
    throughput: Stats | None = None  # of a whole round, its prompts' time included
    first_token: Stats | None = None  # seconds
    draft_acceptance: float | None = None
    peak_vram_mib: int | None = None
    by_server: bool = False
    shared: bool = False  # other clients used the server meanwhile
    recalled: bool | None = None  # each code word, if there were any
    opening: str = ""  # of an answer that lacks its code word

    @staticmethod
    def of(
        level: Level, rounds: list[Round], spoiled: str = "", shared: bool = False
    ) -> "LevelResult":
        samples = [sample for one in rounds for sample in one.samples]
        failures = [sample.failure for sample in samples if sample.failure]
        if spoiled or not (good := [sample for sample in samples if not sample.failure]):
            return LevelResult(level, len(samples), failures, spoiled)
        whole = [one for one in rounds if not any(sample.failure for sample in one.samples)]
        drafted = sum(sample.drafted for sample in good)
        recalls = [sample.recalled for sample in good if sample.recalled is not None]
        return LevelResult(
            level,
            len(samples),
            failures,
            prompt_tokens=statistics.median_low(sample.prompt_tokens for sample in good),
            tokens=statistics.median_low(sample.tokens for sample in good),
            prompt=Stats.of(sample.prompt_speed for sample in good),
            generation=Stats.of(sample.speed for sample in good),
            throughput=Stats.of(sum(s.tokens for s in one.samples) / one.seconds for one in whole),
            first_token=Stats.of(sample.first_token for sample in good),
            draft_acceptance=sum(sample.accepted for sample in good) / drafted if drafted else None,
            peak_vram_mib=max((one.vram_mib for one in rounds if one.vram_mib), default=None),
            by_server=all(sample.by_server for sample in good),
            shared=shared,
            recalled=all(recalls) if recalls else None,
            opening=max(sample.opening for sample in good),
        )

    @property
    def speed(self) -> Stats | None:
        """Return the speed that matters: of writing, or for a model that writes nothing, of reading."""
        return self.generation if self.level.tokens else self.prompt

    @property
    def trouble(self) -> str:
        failed = (
            self.failures and f"{len(self.failures)} of {self.requests} failed: {self.failures[0]}"
        )
        unmeasured = (
            "" if self.speed or self.recalled is not None else "the answers were too short to time"
        )
        return self.spoiled or failed or unmeasured


@dataclass(frozen=True)
class Benchmark:
    profile: str  # with --url, the model's name
    build: str
    levels: list[LevelResult]
    verdict: Verdict  # of the last probe, before any healing
    vram_total_mib: int | None = None
    healing: Verdict | None = None  # the verdict after the restart, if the run broke the server
    number: int = 0  # set when it is saved on a node
    time: str = field(default_factory=history.now)

    @property
    def trouble(self) -> str:
        """Say why this is not a clean run. Return an empty string if it is."""
        troubles = (f"{found.level}: {found.trouble}" for found in self.levels if found.trouble)
        return next(troubles, describe_fault(self.verdict))

    def like(self, level: Level) -> LevelResult | None:
        """Find the result for the same requests as `level`, whatever the number of rounds."""
        alike = (it for it in reversed(self.levels) if replace(it.level, runs=level.runs) == level)
        return next(alike, None)

    @property
    def peak_vram_mib(self) -> int | None:
        return max((found.peak_vram_mib or 0 for found in self.levels), default=0) or None


def describe_fault(verdict: Verdict) -> str:
    return "" if verdict.name == "ok" else f"the server is {verdict}"
