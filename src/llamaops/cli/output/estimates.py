"""Printing the results of `fit` and `add-profile`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llamaops.agent import wire
from llamaops.agent.errors import Exit
from llamaops.agent.fit.estimate import SPARE, Estimate, by_card
from llamaops.agent.fit.proposal import Proposal
from llamaops.agent.profile.dotenv import quote
from llamaops.agent.progress import Event, size
from llamaops.cli.output.terminal import Result, Terminal
from llamaops.config.files import shown


def print_estimate(terminal: Terminal, name: str, found: Estimate) -> Result:
    needs, room = by_card(found.parts), found.room
    is_spread = len(needs) > 1
    cards = [f"card {index} MiB" for index, _ in enumerate(needs)] if is_spread else []
    headers = [*cards, *["VRAM MiB"] * room.has_card, "RAM MiB"]

    def row(
        name: str, each: Sequence[int], vram: int | None, ram: int | None, how: str
    ) -> list[str]:
        sizes = [*each, *[0] * len(cards)][: len(cards)]
        return [name, *map(_mib, [*sizes, *[vram] * room.has_card, ram]), how]

    rows = [
        row(it.name, it.cards, it.vram, it.ram, "exact" if it.exact else "estimated")
        for it in found.parts
        if not it.grows
    ]
    rows.append(row("at the start", needs, found.vram, found.ram, ""))
    rows += [row(it.name, (), None, it.ram, "at most") for it in found.parts if it.grows]
    rows.append(row("free", room.cards, room.vram, room.ram, ""))
    terminal.heading(name)
    title = "model" if found.models else f"{found.architecture}, CTX={found.context}"
    terminal.table([title, *headers, ""], rows)
    warnings = list(found.warnings())
    for note in found.notes:
        terminal.tell(name, Event("note", note))
    for text, remedy in warnings:
        terminal.tell(name, Event("note", text, (remedy,)))
    terminal.tell(name, _conclusion(found))
    fields = wire.encode(found) | {"vram": found.vram, "ram": found.ram, "fits": found.fits}
    fields["cards"] = needs
    fields["notes"] += [text for text, _ in warnings]
    return Result(
        fields, Exit.OK if found.is_known and found.fits is not False else Exit.CHECK_FAILED
    )


def print_proposed(terminal: Terminal, model: str, host: str, proposal: Proposal) -> Result:
    """Print the estimate of the profile that `add-profile` would write."""
    terminal.line(" ".join(f"{key}={quote(value)}" for key, value in proposal.values.items()))
    result = print_estimate(terminal, host, proposal.estimate)
    terminal.line(f"To write that profile, run: add-profile {shlex.quote(model)}")
    return replace(result, fields=result.fields | {"values": proposal.values})


def print_added(terminal: Terminal, file: Path, proposal: Proposal) -> Result:
    found, name = proposal.estimate, shlex.quote(file.stem)
    terminal.line(f"Wrote {shown(file)}:\n")
    for line in file.read_text(encoding="utf-8").splitlines():
        terminal.line(f"  {line}".rstrip())
    terminal.line()
    if found.is_known:
        vram = f"{size(found.vram)} of VRAM and " if found.room.has_card else ""
        terminal.line(f"It needs about {vram}{size(found.ram)} of RAM.")
    beside = f", or add {name} to a profile's MODELS to serve it beside your chat model"
    terminal.line(
        f"Next, run `switch-profile {name}`{beside if 'KIND' in proposal.values else ''}."
    )
    needs = {"vram": found.vram, "ram": found.ram} if found.is_known else {}
    return Result({"name": file.stem, "path": str(file), "values": proposal.values, **needs})


def _conclusion(found: Estimate) -> Event:
    if not found.is_known:
        return Event("unknown", "no context can be predicted for it; `tune` finds one by trying")
    if found.models and found.fits is not None:
        return Event(_status(found), "`fit --model NAME` shows the parts of one model")
    if found.largest_context is None:
        status = "too big" if found.fits is False else "unknown"
        return Event(status, "give --vram to learn the largest CTX that should fit")
    limit = found.limit + (f", with {SPARE:.0%} to spare" if found.limit == "the VRAM" else "")
    largest = f"the largest CTX that should fit is {found.largest_context}, limited by {limit}"
    return Event(_status(found), largest if found.largest_context else f"no CTX fits in {limit}")


def _status(found: Estimate) -> str:
    is_tight = found.fits and not found.room.holds(found.parts, SPARE)
    return "tight" if is_tight else "fits" if found.fits else "too big"


def _mib(count: int | None) -> str:
    return f"{count / 2**20:8.1f}" if count else ""
