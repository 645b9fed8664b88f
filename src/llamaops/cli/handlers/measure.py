"""The tasks that measure: `bench` and `tune`."""

from collections.abc import Callable

from llamaops.agent import progress
from llamaops.agent.bench import archive
from llamaops.agent.bench.results import Benchmark
from llamaops.agent.bench.spec import BenchSpec, Case
from llamaops.agent.commands import benchmark
from llamaops.agent.errors import Failure, refusal
from llamaops.cli.fleet import Fleet
from llamaops.cli.output import benchmarks, plots, sweeps
from llamaops.cli.output.terminal import Result
from llamaops.config import candidates, profiles
from llamaops.config.for_agent import operator_name
from llamaops.config.inventory import Host
from llamaops.operations.bench import at_url, earlier, measure_and_compare
from llamaops.operations.probe import api_at
from llamaops.operations.run import Run
from llamaops.operations.tune import Sweep, recommend, save_as


def bench(
    fleet: Fleet,
    *,
    cases: tuple[Case, ...],
    depth: tuple[int, ...] | None,
    concurrency: tuple[int, ...],
    runs: int,
    tokens: int,
    compare: str | bool | None,
    min_tps: float | None,
    list_: bool,
    show: str | None,
    url: str | None,
    model: str,
    context: int | None,
    timeout: float,
    plot: str | None,
) -> Result:
    if depth and "long" not in cases:
        raise refusal("--depth", "is only for the long case", "Add long to --cases.")
    spec = BenchSpec(cases, depth or (), concurrency, runs, tokens)
    terminal, picture = fleet.terminal, plots.target(plot)

    def report(host: str, saved: list[Benchmark], measure: Callable[[], Benchmark]) -> Result:
        found, baseline = measure_and_compare(saved, measure, compare)
        printer = benchmarks.Printer(terminal, host, bool(compare), min_tps, picture)
        return printer.print(found, baseline)

    def action(run: Run, node: Host) -> Result:
        agent = run.on(node)
        terminal.heading(node.name)
        saved = agent.call(archive.list_runs) if compare or list_ or show else []
        if list_:
            return benchmarks.print_runs(terminal, saved)
        if show:
            return report(node.name, saved, lambda: earlier(saved, show, "--show"))
        return report(
            node.name, saved, lambda: agent.call(benchmark.run, spec, operator_name(), model)
        )

    if url is None:
        if (context, timeout) != (None, 300):
            raise refusal("bench", "--context and --timeout need --url", "Leave them out.")
        return fleet.only(action, "--plot") if plot else fleet.each(action)
    if fleet.host or list_ or show or compare is True:
        cause = "cannot be used with --host, --list, --show or a bare --compare"
        hint = "Runs with --url are not saved. Keep the --json output, and pass it to --compare."
        raise refusal("--url", cause, hint)
    progress.listen(lambda event: terminal.tell("server", event))
    return report("server", [], lambda: at_url(api_at(url), spec, model, context, timeout))


def tune(
    fleet: Fleet,
    name: str,
    vary: list[str] | None,
    spare: float,
    prefer: str,
    save: str | None,
    fresh: bool,
    now: bool,
    plot: str | None,
) -> Result:
    terminal, picture = fleet.terminal, plots.target(plot)

    def action(run: Run, node: Host) -> Result:
        every = candidates.every(profiles.named(node.folder, name), vary or [])
        file = None if save is None else candidates.new_file(node.folder, save, "--save")
        sweep = Sweep(run, node, every, now=now)
        try:
            sweep.perform(fresh=fresh)
        except Failure as failure:
            return sweeps.print_unfinished(terminal, sweep.tried, failure)
        best = recommend(sweep.tried, spare, for_speed=prefer == "speed")
        saved = save_as(file, best) if file and best else None
        return sweeps.print_sweep(terminal, node.name, sweep.tried, best, spare, saved, picture)

    return fleet.only(action, "tune")
