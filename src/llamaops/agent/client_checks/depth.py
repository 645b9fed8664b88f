"""The check `depth`: the model recalls a code word from as deep in its context as clients go."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ..bench import speed_change
from ..bench.node import NodeTarget
from ..bench.results import Benchmark, LevelResult
from ..bench.spec import BenchSpec
from ..servers.deployed import DeployedServer
from ..state import usage
from ..state.checks import CheckResult, Result, losses
from .node import Subject

MIN_DEPTH = 4096  # tokens, also for a model whose clients have not been seen yet
MAX_SLOWDOWN = 0.35  # one request is timed, and drafting makes its speed vary with its text
FULL_CARD, ROOMY_CARD = 0.98, 0.95  # shares of the VRAM


@dataclass(frozen=True)
class Proof:
    """One request at depth, and what it has shown."""

    benchmark: Benchmark
    results: tuple[CheckResult, ...]

    @property
    def level(self) -> LevelResult:
        return self.benchmark.levels[0]

    @property
    def tokens(self) -> int:
        """Return the depth from which the code word was recalled, or 0."""
        return self.level.prompt_tokens if self.level.recalled and not self.level.trouble else 0


def of_clients(profile: str) -> int:
    return max(usage.depths().get(profile, 0), MIN_DEPTH)


def examine(
    subject: Subject[DeployedServer],
    tokens: int,
    earlier: Proof | None = None,
    most_loss: float = 0,
    watch: Callable[[NodeTarget], None] | None = None,
) -> Proof:
    """Ask at this depth, or as deep as the context allows. A loss since `earlier` is tried again."""

    def attempt(seed: int) -> Proof:
        target = NodeTarget(subject.server, subject.name, watch)
        benchmark = target.benchmark(BenchSpec(cases=(), deep=tokens, seed=seed), "")
        if benchmark.verdict.name != "ok":
            subject.recover()
        results = _judge(benchmark, earlier.benchmark if earlier else None, most_loss)
        return Proof(benchmark, tuple(results))

    first = attempt(0)
    lost = list(losses(earlier.results, first.results)) if earlier else []
    if not earlier or not lost or subject.has_failed:
        return first
    second = attempt(1)
    lost_again = {it.part for it in losses(earlier.results, second.results)}
    # Each part gets its better result. With no answer, the other parts were skipped.
    pairs = zip(first.results, second.results, strict=True)
    results = (
        one if one.result == "passed" or one.part in lost_again else two for one, two in pairs
    )
    return Proof(first.benchmark if lost_again else second.benchmark, tuple(results))


def _judge(found: Benchmark, earlier: Benchmark | None, most_loss: float) -> Iterator[CheckResult]:
    level = found.levels[0]
    where = f"at {level.prompt_tokens or level.level.depth} tokens"

    def result(part: str, outcome: Result, detail: str) -> CheckResult:
        return CheckResult("depth", outcome, detail, part, found.profile)

    if found.verdict.name == "busy" or level.shared:
        skipped = result("", "skipped", "other clients used the server meanwhile")
    elif level.trouble:
        yield result("answer", "failed", f"{where}, {(*level.failures, level.trouble)[0]}")
        skipped = result("", "skipped", "there was no answer")
    else:
        yield result("answer", "passed", f"it answers {where}")
        yield result("recall", *_recall(level, where))
        yield result("speed", *_speed(found, earlier, max(most_loss, MAX_SLOWDOWN), where))
        yield result("memory", *_memory(found, earlier, where))
        return
    yield from (replace(skipped, part=part) for part in ("answer", "recall", "speed", "memory"))


def _recall(level: LevelResult, where: str) -> tuple[Result, str]:
    if level.recalled is None:
        return "skipped", "it ran out of tokens while it was thinking"
    if level.recalled:
        return "passed", "it recalls the code word"
    return "failed", f"{where}, it does not recall the code word, and answers {level.opening!r}"


def _speed(
    found: Benchmark, earlier: Benchmark | None, most_loss: float, where: str
) -> tuple[Result, str]:
    changes = speed_change.compare(earlier, found) if earlier else []
    for lost in speed_change.losses(changes, most_loss):
        return (
            "failed",
            f"{where}, its {lost.measure} speed fell from {lost.before:.1f} to {lost.after:.1f} tok/s",
        )
    level = found.levels[0]
    speeds = (("reads", level.prompt), ("writes", level.generation))
    said = " and ".join(f"{verb} {stats.median:.1f}" for verb, stats in speeds if stats)
    return "passed", f"it {said} tok/s"


def _memory(found: Benchmark, earlier: Benchmark | None, where: str) -> tuple[Result, str]:
    """More VRAM is a loss only if it fills a card that had room."""
    peak, total = found.peak_vram_mib, found.vram_total_mib
    before = earlier and earlier.peak_vram_mib
    if not peak or not total:
        return "skipped", "the VRAM is not known"
    said = f"the VRAM peaks at {peak} of {total} MiB" + (f", and did at {before}" if before else "")
    if before and peak > FULL_CARD * total and before < ROOMY_CARD * total:
        return "failed", f"{where}, {said}"
    return "passed", said
