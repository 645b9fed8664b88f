"""Estimating whether a profile fits in memory, and the largest context that would. Pure."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from ..gguf import Header
from ..progress import size
from . import options
from .parts import MIB, PROMPT_CACHE, MemoryModel, Part

# A card's memory pool grows after the load, so a server that fills the card runs out on a long prompt.
SPARE = 0.1
STEP = 1024  # the largest context is a multiple of this
CACHE_STEP = 128  # MiB
MAX_CONTEXT = 2**20  # assumed if the header gives no context length
Limit = Literal["", "the VRAM", "the RAM", "the model's training"]


@dataclass(frozen=True)
class FreeMemory:
    """Bytes that the server may have; None where that is not known."""

    vram: int | None = None
    ram: int | None = None
    cards: tuple[int, ...] = ()  # the VRAM card by card, if there are several
    has_card: bool = True
    is_the_hosts: bool = False  # the guest may have more RAM than its host has free

    @staticmethod
    def on_cards(cards: Sequence[int], ram: int | None) -> "FreeMemory":
        return FreeMemory(sum(cards) if cards else None, ram, tuple(cards) * (len(cards) > 1))

    def overridden_by(self, given: "FreeMemory") -> "FreeMemory":
        free = replace(self, vram=given.vram, cards=given.cards) if given.vram else self
        return replace(free, ram=given.ram, is_the_hosts=False) if given.ram else free

    @property
    def where(self) -> str:
        return " on the host" if self.is_the_hosts else ""

    @property
    def ram_remedy(self) -> str:
        more = "Stop other guests" if self.is_the_hosts else "Give the guest more memory"
        return f"{more}, or use a smaller quant."

    def fullest(self, parts: list[Part]) -> tuple[int, int, str] | None:
        """Return the need and the room of the card that is fullest, and words to name it."""
        if not self.cards:
            return None if self.vram is None else (_needs(parts)[0], self.vram, "")
        pairs = enumerate(zip_longest(by_card(parts), self.cards, fillvalue=0))
        each = ((need, room, f" of card {index}") for index, (need, room) in pairs)
        return max(each, key=lambda it: it[0] / max(it[1], 1))

    def holds(self, parts: list[Part], spare: float = 0) -> bool:
        need, room, _ = self.fullest(parts) or (0, 0, "")
        return need <= room * (1 - spare) and (self.ram is None or _needs(parts)[1] <= self.ram)


@dataclass(frozen=True)
class Estimate:
    architecture: str
    is_known: bool  # whether the architecture is known. If not, only the weights are counted.
    context: int
    parts: list[Part]
    room: FreeMemory
    largest_context: int | None  # 0 if none fits, and None if it is unknown
    notes: list[str]
    limit: Limit = ""  # what limits the largest context
    models: tuple[str, ...] = ()  # if it is the sum of several
    has_open_cache: bool = False  # it has a prompt cache, and the profile sets no CACHE_RAM
    cache_ram: int | None = None  # the MiB that each such cache gets, if it needs a limit

    def with_cache(self, mib: int) -> "Estimate":
        parts = [replace(it, ram=mib * MIB) if it.name == PROMPT_CACHE else it for it in self.parts]
        return replace(self, parts=parts) if self.has_open_cache else self

    @property
    def vram(self) -> int:
        return _needs(self.parts)[0]

    @property
    def ram(self) -> int:
        """Return the RAM that the server needs at its start."""
        return _needs(self.parts)[1]

    @property
    def most_ram(self) -> int:
        return sum(part.ram for part in self.parts)

    @property
    def fits(self) -> bool | None:
        if not self.room.holds(self.parts):
            return False
        decisive = self.room.vram if self.room.has_card else self.room.ram
        return True if self.is_known and decisive is not None else None

    def warnings(self, spare: float = SPARE) -> Iterator[tuple[str, str]]:
        """Yield each warning with its remedy."""
        (need, vram, card), ram = self.room.fullest(self.parts) or (0, 0, ""), self.room.ram
        shorter = (
            f"Lower CTX to {self.largest_context}, or offload"
            if self.largest_context
            else "Offload"
        )
        if need > vram * (1 - spare):
            risk = "may not load" if need > vram else "may run out on a long prompt"
            text = f"it needs about {size(need)} of the {size(vram)} of VRAM{card}, and {risk}"
            fewer = " Or lower MODELS_MAX." if self.models else ""
            yield text, f"{shorter} less with NGLAYERS or CPUMOE.{fewer}"
        if ram is not None and self.ram > ram:
            text = (
                f"it needs about {size(self.ram)} of RAM, and {size(ram)} is free{self.room.where}"
            )
            yield text, self.room.ram_remedy
        elif ram is not None and self.most_ram > ram:
            text = f"with its caches full it needs {size(self.most_ram)} of RAM, and {size(ram)} is free"
            yield (
                text,
                "Lower CACHE_RAM or CTX_CHECKPOINTS, or the kernel may kill the server one day.",
            )


def estimate(
    header: Header, values: Mapping[str, str], room: FreeMemory, projector: int = 0
) -> Estimate:
    """Estimate the memory of a model under a profile. Raise ValueError if the header is invalid.

    `projector` is the size of MMPROJ's file.
    """
    server = MemoryModel(header, options.read(values), room.cards)
    model, fixed = server.model, server.weights()
    fixed += [server.projector(projector)] if projector else []
    trained = model.number("context_length", 0)
    if not (context := server.options.context or trained):
        raise ValueError("its header has no context length, and the profile has no CTX")
    notes = list(_notes(server, context, trained))
    if values.get("MMPROJ") and not projector:
        notes.append("MMPROJ is a file of the node, and is not counted")
    is_open = not server.options.sets_prompt_cache and not model.is_encoder
    if not model.is_known:
        return Estimate(
            model.name, False, context, fixed, room, None, notes, has_open_cache=is_open
        )

    def is_too_long(length: int) -> bool:
        return not room.holds(fixed + server.parts(length), SPARE)

    lengths = range(STEP, max(trained or MAX_CONTEXT, STEP) + 1, STEP)
    is_unlimited = (room.vram if room.has_card else room.ram) is None
    largest = None if is_unlimited else STEP * bisect_left(lengths, True, key=is_too_long)
    beyond = fixed + server.parts((largest or 0) + STEP)
    limit: Limit = "the VRAM" if not replace(room, ram=None).holds(beyond, SPARE) else "the RAM"
    limit = "the model's training" if largest == lengths[-1] else limit
    parts = fixed + server.parts(context)
    return Estimate(
        model.name, True, context, parts, room, largest, notes, limit, has_open_cache=is_open
    )


def together(each: Mapping[str, Estimate], most: int) -> Estimate:
    """Estimate a server of these models. The prompt caches with no CACHE_RAM share the RAM that is left."""
    bare = _sum({name: it.with_cache(0) for name, it in each.items()}, most)
    caches = min(sum(it.has_open_cache for it in each.values()), most or 1)
    if bare.room.ram is None or not caches:
        return _sum(each, most)
    left = int(bare.room.ram * (1 - SPARE) - bare.most_ram) // caches // MIB
    if (mib := max(left, 0) // CACHE_STEP * CACHE_STEP) >= options.PROMPT_CACHE_MIB:
        return _sum(each, most)
    return replace(
        _sum({name: it.with_cache(mib) for name, it in each.items()}, most), cache_ram=mib
    )


def _sum(each: Mapping[str, Estimate], most: int) -> Estimate:
    """Add up the worst set of `most` models. The worst for VRAM need not be the worst for RAM."""
    first, *others = each.values()
    if not others:
        return first

    def if_among_largest(sizes: dict[str, int]) -> dict[str, int]:
        largest = sorted(sizes, key=sizes.__getitem__)[-most:]
        return {name: size if name in largest else 0 for name, size in sizes.items()}

    vram = if_among_largest({name: it.vram for name, it in each.items()})
    ram = if_among_largest({name: it.ram for name, it in each.items()})
    most_ram = if_among_largest({name: it.most_ram for name, it in each.items()})
    needs = zip_longest(*(by_card(it.parts) for it in each.values()), fillvalue=0)
    cards = [if_among_largest(dict(zip(each, sizes, strict=True))) for sizes in needs]
    parts = [
        Part(name, vram[name], ram[name], exact=False, cards=tuple(it[name] for it in cards))
        for name in each
    ]
    caches = sum(most_ram.values()) - sum(ram.values())
    parts += [Part("caches", 0, caches, exact=False, grows=True)] if caches else []
    notes = [f"{name}: {note}" for name, it in each.items() for note in it.notes]
    notes += [f"MODELS_MAX is {most}, so only the largest are counted"] if most < len(each) else []
    is_known = all(it.is_known for it in each.values())
    return Estimate("several", is_known, 0, parts, first.room, None, notes, models=tuple(each))


def by_card(parts: list[Part]) -> list[int]:
    """Return the VRAM that each card needs."""
    return [sum(sizes) for sizes in zip_longest(*(it.cards for it in parts), fillvalue=0)]


def _needs(parts: list[Part]) -> tuple[int, int]:
    at_start = [part for part in parts if not part.grows]
    return sum(part.vram for part in at_start), sum(part.ram for part in at_start)


def _notes(server: MemoryModel, context: int, trained: int) -> Iterator[str]:
    given, model = server.options, server.model
    if not model.is_known:
        yield f"llamaops does not know the architecture {model.name}, so only the weights are counted"
    if not server.header.is_whole:
        yield "the file is incomplete: it is only a header, or an unfinished download"
    if 0 < trained < context:
        yield f"the model was trained for a context of {trained}"
    if given.mtp_drafts is not None and model.mtp_from == model.blocks:
        yield "SPEC_TYPE is draft-mtp, and this model has no MTP layers, so it will not load"
    if len(server.placement.used) > 1 and given.split_mode != "layer":
        yield f"the split mode is {given.split_mode}, and each card's share is that of a split by layer"
    if given.fits_itself:
        yield "with FIT=on, llama-server may choose a smaller context or fewer layers than these"
    if given.has_draft_model:
        yield "the draft model in EXTRA_ARGS is not counted"
    if given.prompt_cache_mib < 0:
        yield "the prompt cache has no limit, and is not counted"
