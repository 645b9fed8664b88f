"""Printing the result of `tune`."""

from pathlib import Path
from typing import Any

from llamaops.agent import wire
from llamaops.agent.errors import Exit, Failure, Problem
from llamaops.agent.progress import Event
from llamaops.cli.output import plots
from llamaops.cli.output.benchmarks import spread
from llamaops.cli.output.terminal import Result, Terminal
from llamaops.config.files import shown
from llamaops.operations.tune import Tried


def print_unfinished(terminal: Terminal, tried: list[Tried], failure: Failure) -> Result:
    terminal.table_of([_row(one, None, 0) for one in tried])
    return terminal.failed(failure, {"candidates": [_fields(one) for one in tried]})


def print_sweep(
    terminal: Terminal,
    host: str,
    tried: list[Tried],
    best: Tried | None,
    spare: float,
    saved: Path | None,
    plot: Path | None,
) -> Result:
    terminal.line()
    terminal.table_of([_row(one, best, spare) for one in tried])
    fields: dict[str, Any] = {
        "candidates": [_fields(one) for one in tried],
        "recommended": best and best.candidate.settings,
        "saved": saved and str(saved),
    }
    if plot:
        plots.of_sweep(plot, tried, best, spare)
        terminal.line(f"Wrote {shown(plot)}")
    if not best:
        cause = f"no candidate passed with {spare:.0%} of the VRAM to spare"
        problem = Problem(host, cause, "Try smaller settings, or a lower --spare.")
        return terminal.failed(Failure(Exit.CHECK_FAILED, problem), fields)
    terminal.tell(
        host, Event("best", f"{best.candidate}, with {best.spare:.0%} of the VRAM to spare")
    )
    if saved:
        terminal.line(f"Wrote {shown(saved)}. Serve it with: switch-profile {saved.stem}")
    else:
        terminal.line("Run the same command with --save NAME to keep it as a profile.")
    return Result(fields)


def _fields(one: Tried) -> dict[str, Any]:
    return {
        "settings": one.candidate.settings,
        "ok": not one.trial.failure,
        "tokens_per_second": one.speed.median if one.speed and not one.trial.failure else None,
        "recalled": one.recalled,
        "vram_mib": one.vram_mib,
        **wire.encode(one.trial),
    }


def _row(one: Tried, best: Tried | None, spare: float) -> dict[str, str]:
    short, full, failure = one.figures("short"), one.figures("fill"), one.trial.failure
    accepted = short and short.draft_acceptance
    result = "best" if one is best else "ok" if (one.spare or 0) >= spare else "too little to spare"
    shared = "; other clients slowed it" if any(it and it.shared for it in (short, full)) else ""
    return one.candidate.settings | {
        "gen tok/s": spread(one.speed),
        "when full": spread(one.speed_when_full),
        "prompt tok/s": spread(full.prompt if full else None, 0),
        "recall": {True: "yes", False: "no", None: ""}[one.recalled],
        "drafts": "" if accepted is None else f"{accepted:.0%}",
        "VRAM MiB": str(one.vram_mib or ""),
        "result": f"failed: {failure}" if failure else result + shared,
    }
