"""Plots of a benchmark, a sweep, and the speed over time. They need matplotlib, which is optional."""

from __future__ import annotations

import importlib.util
import os
import textwrap
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llamaops.agent.errors import refusal
from llamaops.config.files import typed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from llamaops.agent.bench.results import Benchmark, Stats
    from llamaops.agent.commands.speed_history import SpeedHistory
    from llamaops.operations.tune import Tried

FORMATS = (".png", ".svg", ".pdf")
BLUE, PALE, GREEN, GREY, RED = "#3b6ea5", "#a9c3e0", "#2e8b57", "#b8b8b8", "#b03030"


def target(name: str | None) -> Path | None:
    """Check the value of --plot, before anything is measured."""
    if name is None:
        return None
    path = typed(name)
    if path.suffix.lower() not in FORMATS:
        raise refusal(
            "--plot", f"cannot be {name}", f"Name a file that ends in {', '.join(FORMATS)}."
        )
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise refusal("--plot", f"{name} cannot be written", "Name a file in a folder of yours.")
    if not importlib.util.find_spec("matplotlib"):
        raise refusal("--plot", "needs matplotlib", "Install it: pip install matplotlib")
    return path


def of_benchmark(path: Path, title: str, found: Benchmark, earlier: Benchmark | None) -> None:
    figure, panels = _figure(title, [str(it.level) for it in found.levels], 3)
    olds = [earlier.like(it.level) if earlier else None for it in found.levels]
    measures = {
        "generation": "generation, tok/s",
        "prompt": "prompt, tok/s",
        "first_token": "time to first token, s",
    }
    for panel, (measure, label) in zip(panels, measures.items(), strict=True):
        panel.set_xlabel(label)
        now = [getattr(it, measure) for it in found.levels]
        if earlier and any(olds):
            then = [getattr(old, measure, None) for old in olds]
            _bars(
                panel, then, -1, color=GREY, label=f"{earlier.profile} on {earlier.build}, earlier"
            )
        _bars(panel, now, 1 if any(olds) else 0, color=BLUE, label="median, and range")
    _save(figure, panels[0], path)


def of_sweep(path: Path, tried: list[Tried], best: Tried | None, spare: float) -> None:
    labels = [str(one.candidate) + ("\n(recommended)" if one is best else "") for one in tried]
    figure, (speed, vram) = _figure(f"tune {tried[0].candidate.profile.name}", labels, 2)
    good = [None if one.trial.failure else one for one in tried]
    _bars(speed, [one.speed if one else None for one in good], -1, color=BLUE, label="short prompt")
    _bars(
        speed,
        [one.speed_when_full if one else None for one in good],
        1,
        color=PALE,
        label="full context",
    )
    speed.set_xlabel("generation, tok/s")
    colours = [GREEN if one is best else GREY for one in tried]
    used = [(one and one.vram_mib) or 0 for one in good]
    bars = vram.barh(range(len(tried)), used, 0.6, color=colours)
    vram.bar_label(bars, [str(mib or "") for mib in used], padding=3, fontsize=8)
    vram.set_xlabel("peak VRAM, MiB")
    for place, one in enumerate(tried):
        if failure := one.trial.failure:
            text = textwrap.shorten(f"failed: {failure}", 60, placeholder="...")
            speed.annotate(
                text,
                (0, place),
                (4, 0),
                textcoords="offset points",
                va="center",
                color=RED,
                fontsize=8,
            )
    totals = (one.trial.benchmark.vram_total_mib for one in tried if one.trial.benchmark)
    if total := max(filter(None, totals), default=0):
        vram.axvline(total * (1 - spare), color=RED, linestyle="--", label=f"{spare:.0%} to spare")
        vram.set_xlim(0, total)
    _save(figure, speed, path, vram)


def of_speeds(path: Path, node: str, found: SpeedHistory) -> None:
    """Draw a panel for each profile, and below them a row for each kind of event."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    def dates(times: list[int]) -> Any:
        return list(map(datetime.fromtimestamp, times))

    profiles = list(dict.fromkeys(it.profile for it in found.series))
    figure = _blank(f"{node}: speed over time", 2 + 2.2 * len(profiles))
    heights = [*[2.8] * len(profiles), 1]
    *panels, events = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    for profile, panel in zip(profiles, panels, strict=True):
        for it in (it for it in found.series if it.profile == profile):
            colour, layer = (BLUE, 3) if it.source == "probe" else (PALE, 2)
            label = "probes" if it.source == "probe" else "clients' requests"
            panel.plot(dates(it.times), it.speeds, ".", color=colour, zorder=layer, label=label)
        if baseline := found.baselines.get(profile):
            panel.axhline(baseline, color=GREEN, linewidth=1, label="baseline")
        if floor := found.floors.get(profile):
            panel.axhline(floor, color=RED, linewidth=1, linestyle="--", label="floor")
        for mark in (it for it in found.marks if it.new_build):
            _mark_a_build(panel, dates([mark.time])[0], mark.new_build.rpartition(":")[2])
        panel.set_title(profile, loc="left", fontsize=10)
        panel.set_ylabel("tok/s")
        panel.set_ylim(0, 1.1 * panel.get_ylim()[1])
    kinds = {"release": GREEN, "reboot": GREY, "incident": RED}
    for row, (kind, colour) in enumerate(kinds.items()):
        times = dates([mark.time for mark in found.marks if mark.event == kind])
        events.plot(times, [row] * len(times), "|", color=colour, markersize=9, markeredgewidth=1.5)
    events.set_yticks(range(len(kinds)), [f"{kind}s" for kind in kinds])
    events.set_ylim(len(kinds) - 0.5, -0.5)
    events.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
    for panel in (*panels, events):
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="x", color="#eeeeee")
    _save(figure, max(panels, key=lambda it: len(it.lines)), path)


def _mark_a_build(panel: Axes, time: Any, name: str) -> None:
    panel.axvline(time, color=GREY, linewidth=1, linestyle=":")
    place = panel.get_xaxis_transform()
    panel.text(time, 0.03, name[-24:], transform=place, rotation=90, ha="right", fontsize=8)


def _blank(title: str, height: float) -> Figure:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams["text.parse_math"] = False  # a $ in a setting stays text
    figure = Figure(figsize=(10, height), layout="constrained")
    figure.suptitle(title)
    return figure


def _figure(title: str, labels: list[str], columns: int) -> tuple[Figure, list[Axes]]:
    figure = _blank(title, 1.7 + 0.55 * len(labels))
    panels = list(figure.subplots(1, columns, sharey=True))
    panels[0].set_yticks(range(len(labels)), [_wrapped(label) for label in labels], fontsize=9)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0.18)
    return figure, panels


def _wrapped(label: str) -> str:
    return "\n".join(textwrap.fill(line, 36) for line in label.splitlines())


def _bars(panel: Axes, spreads: list[Stats | None], side: int, **style: Any) -> None:
    """Draw one bar in each row. `side` is -1 or 1 for one of two bars, and 0 for a single bar."""
    found = {place + 0.2 * side: spread for place, spread in enumerate(spreads) if spread}
    medians = [spread.median for spread in found.values()]
    ranges = [
        [it.median - it.low for it in found.values()],
        [it.high - it.median for it in found.values()],
    ]
    bars = panel.barh(list(found), medians, 0.38 if side else 0.6, xerr=ranges, **style)
    panel.bar_label(
        bars,
        [f"{median:.3g}" if median < 100 else f"{median:.0f}" for median in medians],
        padding=3,
        fontsize=8,
    )


def _save(figure: Figure, panel: Axes, path: Path, *more: Axes) -> None:
    handles = [handle for each in (panel, *more) for handle in each.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)
