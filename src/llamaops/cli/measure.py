"""Tasks that measure: bench, fit and tune."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaops.cli.command import FORKS, command

if TYPE_CHECKING:
    from llamaops.cli.terminal import Result, Terminal
    from llamaops.config.inventory import Host
    from llamaops.operations.run import Run


@command(
    optional=("compare",),
    cases="Any of short, long and sustained. Default: all three.",
    depth="Tokens of the long prompts, such as 4K,32K. Default: 4K, or half the context.",
    concurrency="Requests at once, such as 1,2. Default: 1.",
    runs="Rounds at each level. Default: 3.",
    tokens="The limit of a sustained answer. Default: 1024.",
    compare="Show the change since the profile's last run; or name a run, profile, build or JSON file.",
    min_tps="Exit 1 if any level generates slower than this.",
    list_="List the runs that the node keeps, and measure nothing.",
    show="Show a kept run, named as for --compare, and measure nothing.",
    url="Benchmark any OpenAI-compatible server from here. An API key is read from LLAMA_API_KEY.",
    model="With --url: the model, on a server that has several.",
    context="With --url: the context size. Default: what the server says, or 4K.",
    timeout="With --url: seconds that a request may stay silent. Default: 300.",
)
def bench(
    terminal: Terminal,
    host: str | None = None,
    cases: str = "short,long,sustained",
    depth: str = "",
    concurrency: str = "1",
    runs: str = "3",
    tokens: str = "1024",
    compare: str | bool | None = None,
    min_tps: str | None = None,
    list_: bool = False,
    show: str | None = None,
    url: str | None = None,
    model: str = "",
    context: str | None = None,
    timeout: str = "300",
    markdown: bool = False,
    plot: str | None = None,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Measure prompt and generation speed, with a probe before, between and after."""
    from llamaops.agent import progress
    from llamaops.agent.bench import archive
    from llamaops.agent.commands import benchmark as on_node
    from llamaops.agent.errors import refusal
    from llamaops.cli import benchmarks, flags, plots
    from llamaops.cli.fleet import Fleet
    from llamaops.config.briefing import operator_name
    from llamaops.operations import bench
    from llamaops.operations.probe import api_at

    wish = benchmarks.wish(cases, depth, concurrency, runs, tokens)
    least = None if min_tps is None else flags.number("--min-tps", min_tps, "tokens a second")
    report = benchmarks.Report(terminal, compare, least, plots.target(plot))
    if url is not None:
        if host or list_ or show or compare is True:
            hint = "Nothing is kept of a bare URL: save --json, and name that file with --compare."
            raise refusal(
                "--url", "does not go with --host, --list, --show or a bare --compare", hint
            )
        size = None if context is None else flags.tokens("--context", context)
        api, patience = api_at(url), flags.number("--timeout", timeout, "seconds")
        progress.listen(lambda event: terminal.tell("server", event))
        return report.of("server", [], lambda: bench.at_url(api, wish, model, size, patience))
    if (model, context, timeout) != ("", None, "300"):
        raise refusal("bench", "--model, --context and --timeout are for --url", "Leave them out.")

    def action(run: Run, node: Host) -> Result:
        agent = run.on(node)
        terminal.heading(node.name)
        kept = agent.call(archive.list_runs) if compare or list_ or show else []
        if list_:
            return benchmarks.tell_kept(terminal, kept)
        if show:
            return report.of(node.name, kept, lambda: bench.earlier(kept, show, "--show"))
        return report.of(node.name, kept, lambda: agent.call(on_node.run, wish, operator_name()))

    fleet = Fleet(terminal, inventory, host)
    return fleet.only(action, "--plot") if plot else fleet.each(action)


@command(
    writes=False,
    repeatable=("set_",),
    name="A profile's name, or the path of a .env file.",
    set_="Take this in place of the profile's value, as in --set CTX=64K. May be repeated.",
    vram="The VRAM to fit in, such as 12G. Default: the node's.",
    ram="The RAM to fit in. Default: the node's.",
    file="Read this GGUF file on this machine, and ask no node.",
    local="Ask the hub from this machine, and no node.",
)
def fit(
    terminal: Terminal,
    name: str,
    host: str | None = None,
    set_: list[str] | None = None,
    vram: str | None = None,
    ram: str | None = None,
    file: str | None = None,
    local: bool = False,
    forks: str = FORKS,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Predict a profile's VRAM and RAM from its model's header, and the largest CTX that fits."""
    from pathlib import Path

    from llamaops.agent.errors import refusal
    from llamaops.agent.fit import sources
    from llamaops.agent.fit.estimate import FreeMemory
    from llamaops.cli import flags
    from llamaops.cli.fleet import Fleet
    from llamaops.cli.forecasts import tell_forecast
    from llamaops.config import briefing, candidates, profiles
    from llamaops.config.files import typed
    from llamaops.config.location import locate

    profile = profiles.named_or_at(locate(inventory).folder, name)
    values = candidates.with_settings(profile, set_ or []).values
    room = FreeMemory(
        None if vram is None else flags.size("--vram", vram),
        None if ram is None else flags.size("--ram", ram),
    )
    if host and (file or local):
        raise refusal(
            "--host", "does not go with --file or --local", "Give --vram and --ram instead."
        )
    if file or (
        not host and Path(values["MODEL"]).is_absolute() and Path(values["MODEL"]).is_file()
    ):
        found = sources.of_file(typed(file or values["MODEL"]), values, room)
        return tell_forecast(terminal, profile.name, found)
    if local:
        return tell_forecast(
            terminal, profile.name, sources.of_hub(values, briefing.hub(None), room)
        )

    def action(run: Run, node: Host) -> Result:
        settings, hub = briefing.node_settings(node), briefing.hub(node)
        found = run.on(node).call(sources.on_node, settings, values, hub, room)
        return tell_forecast(terminal, node.name, found)

    return Fleet(terminal, inventory, host).each(action, forks)


@command(
    repeatable=("vary",),
    name="The profile to start from.",
    vary="A key and its values, as in --vary CTX=32K,64K. Each combination is tried.",
    spare="The percentage of VRAM that the recommendation leaves free. Default: 10.",
    prefer="context or speed: what counts first in the recommendation. Default: context.",
    save="Write the recommendation as a profile of this name.",
    fresh="Try again the candidates that the node remembers.",
)
def tune(
    terminal: Terminal,
    name: str,
    host: str | None = None,
    vary: list[str] | None = None,
    spare: str = "10",
    prefer: str = "context",
    save: str | None = None,
    fresh: bool = False,
    now: bool = False,
    yes: bool = False,
    markdown: bool = False,
    plot: str | None = None,
    inventory: str | None = None,
    json: bool = False,
) -> Result:
    """Try a profile's settings at a full context, and recommend one. It takes the server over."""
    from llamaops.agent.errors import Failure
    from llamaops.cli import flags, plots, sweeps
    from llamaops.cli.fleet import Fleet
    from llamaops.config import candidates, profiles
    from llamaops.operations.tune import Sweep, recommend

    margin, picture = flags.share("--spare", spare), plots.target(plot)
    for_speed = flags.choice("--prefer", prefer, ("context", "speed")) == "speed"

    def action(run: Run, node: Host) -> Result:
        every = candidates.every(profiles.named(node.folder, name), vary or [])
        new = None if save is None else candidates.new_file(node.folder, save)
        sweep = Sweep(run, node, every, now=now)
        try:
            sweep.perform(fresh=fresh)
        except Failure as failure:
            return sweeps.tell_unfinished(terminal, sweep.tried, failure)
        best = recommend(sweep.tried, margin, for_speed=for_speed)
        return sweeps.tell_sweep(terminal, node.name, sweep.tried, best, margin, new, picture)

    return Fleet(terminal, inventory, host).only(action, "tune")
