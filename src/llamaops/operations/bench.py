"""`bench`: on a node, or from this machine at any OpenAI-compatible server."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from llamaops.agent import wire
from llamaops.agent.bench.measure import BenchTarget, measure
from llamaops.agent.bench.node import require_ok
from llamaops.agent.bench.results import Benchmark
from llamaops.agent.bench.spec import BenchSpec, Capacity
from llamaops.agent.errors import Exit, Failure, Problem, refusal
from llamaops.agent.probe.api import QUICK_TIMEOUT, Api
from llamaops.agent.probe.checks import DEFAULT_UBATCH, Idle
from llamaops.agent.probe.health import Health
from llamaops.agent.probe.instance import Instance
from llamaops.agent.probe.judge import Evidence
from llamaops.agent.probe.probe import Probe
from llamaops.agent.profile.types import Kind
from llamaops.agent.system.reply import items, number
from llamaops.agent.verdict import Verdict
from llamaops.config.files import read_text
from llamaops.operations.probe import AnyKind

DEFAULT_CONTEXT = 4096  # assumed for a server that does not say


@dataclass
class AnyServer(BenchTarget):
    api: Api
    capacity: Capacity
    stall: float
    model: str
    kind: Kind = "chat"

    def probe(self) -> Verdict:
        return self.examine().verdict

    def examine(self, *, must_be_idle: bool = False) -> Health:
        evidence = Evidence(checks_gpu=False, checks_speed=False, kind=self.kind)
        probe = Probe(Instance(self.api, evidence, self.stall, model=self.model))
        if must_be_idle and self.capacity.slots:
            probe.examine([Idle()])
        probe.examine([AnyKind()])
        self.kind = probe.kind
        return dataclasses.replace(Health.of(probe.evidence), fix="")


def at_url(api: Api, spec: BenchSpec, model: str, context: int | None, stall: float) -> Benchmark:
    props, listed = (
        api.request("/props", QUICK_TIMEOUT),
        items(api.request("/v1/models", QUICK_TIMEOUT).get("data")),
    )
    names = [str(entry.get("id")) for entry in listed]
    if not model and len(names) > 1:
        raise refusal(
            "--model", "is needed: the server has several", f"Choose from {', '.join(names[:30])}."
        )
    model = model or "".join(names)
    if props.get("role") == "router":
        props = api.request(f"/props?{urlencode({'model': model})}", stall)
    told = [props.get("default_generation_settings", "n_ctx")]
    told += [entry.get("max_model_len") for entry in listed if entry.get("id") == model]
    context = context or int(max(map(number, told))) or DEFAULT_CONTEXT
    slots = int(number(props.get("total_slots"))) or None
    subject = AnyServer(api, Capacity(slots, context, context), stall, model)
    require_ok(subject.examine(must_be_idle=True))
    if subject.kind != "chat":
        subject.capacity = Capacity(slots, min(context, DEFAULT_UBATCH), context)
    return Benchmark(model or "server", props.text_at("build_info"), *measure(subject, spec))


def measure_and_compare(
    saved: list[Benchmark], measure: Callable[[], Benchmark], compare: str | bool | None
) -> tuple[Benchmark, Benchmark | None]:
    """Return the new run, and the one that --compare names. A bad name is refused first."""
    named = earlier(saved, compare, "--compare") if isinstance(compare, str) else None
    found = measure()
    return found, last_like(saved, found) if compare is True else named


def earlier(kept: list[Benchmark], name: str, flag: str) -> Benchmark:
    """Find a run by its number, as the last of a profile or build, or in a file that --json wrote."""
    for benchmark in reversed(kept):
        if name in (str(benchmark.number), benchmark.profile, benchmark.build):
            return benchmark
    if Path(name).is_file():
        return _from_file(Path(name))
    hint = "`bench --list` shows the saved runs. You can also name a file that --json wrote."
    raise refusal(flag, f"there is no run {name}", hint)


def last_like(kept: list[Benchmark], benchmark: Benchmark) -> Benchmark | None:
    """Find the latest clean run of the same profile before this one."""
    alike = (old for old in reversed(kept) if old.profile == benchmark.profile and not old.trouble)
    return next(
        (old for old in alike if old.number < benchmark.number or not benchmark.number), None
    )


def require_clean(benchmark: Benchmark, least_speed: float | None) -> None:
    problems = []
    if benchmark.trouble:
        hint = "Failed requests are left out of the speeds. Read the server's log."
        problems.append(Problem("", benchmark.trouble, hint))
    for found in benchmark.levels:
        if least_speed and found.speed and found.speed.median < least_speed:
            cause = f"{found.level}: {found.speed.median:.1f} tok/s is under {least_speed:g}"
            problems.append(
                Problem("--min-tps", cause, "Run doctor, or compare with an earlier run.")
            )
    if (healing := benchmark.healing) and healing.name != "ok":
        cause = f"after a restart the server is still {healing}"
        raise Failure(Exit.UNHEALTHY, *problems, Problem("", cause, "Run doctor."))
    if problems:
        raise Failure(Exit.CHECK_FAILED, *problems)


def _from_file(path: Path) -> Benchmark:
    try:
        document = json.loads(read_text(path, 1024))
        names = (field.name for field in dataclasses.fields(Benchmark))
        return wire.decode(Benchmark, {name: document[name] for name in names})
    except (ValueError, LookupError, TypeError, RecursionError):
        cause = "is not the result of a benchmark"
        raise refusal(
            str(path), cause, "Name a file that `bench --json` wrote, for one node."
        ) from None
