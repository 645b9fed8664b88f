"""Choosing the quant, the place and the context with which a model fits a machine. Pure."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ..errors import Failure, refusal
from ..gguf import Header
from ..models.model_files import kinds_of
from ..profile.keys import KEYS
from ..profile.types import Kind
from ..progress import size
from .estimate import Estimate, FreeMemory, estimate, together
from .layers import Architecture
from .offers import USUAL_BITS, Offer, Quant

K = 1024
Place = Literal["card", "experts in RAM", "layers in RAM", "RAM"]
# Reading a longer prompt takes too long to be of use.
LONGEST: dict[Place, int] = {
    "card": 128 * K,
    "experts in RAM": 128 * K,
    "layers in RAM": 8 * K,
    "RAM": 32 * K,
}
LONGEST_TEXT = 4 * K  # for embeddings and reranking, where a text must fit in one batch
UNKNOWN_SHARE = 0.7  # of the memory, for the weights of an architecture that cannot be estimated
DRAFTING = ("qwen35", "qwen35moe")  # whose MTP layers every build since 9222 can use
SPARE_RAM = 2**29  # bytes
DRAFTS, FEW_CHECKPOINTS = 2, 4


@dataclass(frozen=True)
class Goal:
    place: Place
    bits: int  # the fewest for each weight
    context: int  # the shortest


# The first that can be met is taken. Below 4 bits answers get worse, and layers in RAM are very slow.
WITH_A_CARD = (
    Goal("card", 4, 32 * K),
    Goal("experts in RAM", 4, 32 * K),
    Goal("card", 4, 16 * K),
    Goal("card", 4, 8 * K),
    Goal("experts in RAM", 3, 8 * K),
    Goal("card", 3, 8 * K),
    Goal("layers in RAM", 3, 8 * K),
    Goal("card", 1, 2 * K),
    Goal("experts in RAM", 1, 2 * K),
    Goal("layers in RAM", 1, 2 * K),
)
WITH_NO_CARD = (Goal("RAM", 4, 8 * K), Goal("RAM", 1, 2 * K))


@dataclass(frozen=True)
class Machine:
    room: FreeMemory
    defaults: dict[str, str]  # its values for the keys that a profile leaves open
    cores: int = 0  # 0 if they are not known


@dataclass(frozen=True)
class Setup:
    quant: Quant
    kind: Kind
    place: Place | None = None  # None leaves the sizing to llama-server
    context: int = 0
    in_ram: int = 0  # how many layers have their experts, or all of themselves, in RAM
    layers: int = 0
    projector: Quant | None = None
    drafts: bool = False
    has_small_cache: bool = False
    has_few_checkpoints: bool = False

    @property
    def values(self) -> dict[str, str]:
        """Return the profile's values that decide its memory."""
        values: dict[str, object] = {"MODEL": self.quant.model}
        values |= {"KIND": self.kind} if self.kind != "chat" else {}
        values |= {"MMPROJ": self.projector.model} if self.projector else {}
        values |= self._placement() | self._context() if self.place else {"FIT": "on"}
        values |= {"SPEC_TYPE": "draft-mtp", "SPEC_DRAFT_N_MAX": DRAFTS} if self.drafts else {}
        return {key: str(value) for key, value in values.items()}

    def _placement(self) -> dict[str, object]:
        if self.place == "layers in RAM":
            return {"NGLAYERS": self.layers + 1 - self.in_ram}  # the output counts as one
        if self.place == "experts in RAM":
            some = {"EXTRA_ARGS": f"--n-cpu-moe {self.in_ram}"}
            return {
                "NGLAYERS": 999,
                **(some if self.in_ram < self.layers else {"CPUMOE": "exps=CPU"}),
            }
        return {"NGLAYERS": 999} if self.place == "card" else {}

    def _context(self) -> dict[str, object]:
        if self.kind != "chat":
            return dict.fromkeys(("CTX", "BATCH", "UBATCH"), self.context)
        values: dict[str, object] = {"CTX": self.context, "PARALLEL": 1}
        if self.has_small_cache:
            values |= {"FLASHATTN": "on", "CACHE_TYPE_K": "q8_0", "CACHE_TYPE_V": "q8_0"}
        return values | ({"CTX_CHECKPOINTS": FEW_CHECKPOINTS} if self.has_few_checkpoints else {})


class Sizing:
    """Raises ValueError if a header is invalid."""

    def __init__(self, offer: Offer, machine: Machine) -> None:
        self.offer, self.machine, self.room = offer, machine, machine.room
        self._first = min(offer.quants, key=_distance_from_usual)
        self._header = offer.header(self._first)
        self.model = Architecture(self._header.keys)
        self.trained = self.model.number("context_length", 0)

    def choose(self) -> Setup:
        if not self.model.is_known:
            return self._by_weights_alone()
        for goal in WITH_A_CARD if self.room.has_card else WITH_NO_CARD:
            if setup := self._best_for(goal):
                return self._without_needless_savings(setup)
        raise self._too_big()

    def estimate(self, setup: Setup, header: Header | None = None) -> Estimate:
        usual = {name: key.default for name, key in KEYS.items() if key.default}
        values = usual | self.machine.defaults | setup.values
        projector = setup.projector.size if setup.projector else 0
        found = estimate(header or self.offer.header(setup.quant), values, self.room, projector)
        return together({"": found}, 1)

    def _best_for(self, goal: Goal) -> Setup | None:
        """A projector is worth a smaller quant or context only if the whole model is in one place."""
        if goal.place == "experts in RAM" and not any("exps" in it for it in self._header.tensors):
            return None
        plain = self._first_that_fits(goal, None)
        projector = self.offer.projector if self._kind == "chat" else None
        if not plain or not projector or not (seeing := self._first_that_fits(goal, projector)):
            return plain
        return seeing if goal.place in ("card", "RAM") or seeing.context >= plain.context else plain

    def _first_that_fits(self, goal: Goal, projector: Quant | None) -> Setup | None:
        """Each header is a download of some megabytes, so only a quant that is likely to fit is read."""
        for quant in self._quants(goal):
            start = replace(self._start(quant), place=goal.place, projector=projector)
            is_likely = self._longest(start, goal, _scaled(self._header, quant, self._first))
            if is_likely and (setup := self._longest(start, goal, self.offer.header(quant))):
                return setup
        return None

    def _quants(self, goal: Goal) -> list[Quant]:
        """On the card the largest is best. In RAM it would be slower, so 4 bits come first."""
        bits = min(goal.bits, max(it.bits for it in self.offer.quants))
        good = [it for it in self.offer.quants if it.bits >= bits]
        return sorted(
            good, key=(lambda it: -it.size) if goal.place == "card" else _distance_from_usual
        )

    def _start(self, quant: Quant) -> Setup:
        is_chat = self._kind == "chat"
        return Setup(
            quant,
            self._kind,
            layers=self.model.blocks,
            drafts=self.model.name in DRAFTING and self.model.mtp_from < self.model.blocks,
            has_small_cache=is_chat and self.model.is_known and self.model.can_quantize_cache,
            has_few_checkpoints=is_chat,
        )

    @property
    def _kind(self) -> Kind:
        kinds = kinds_of(self._header.keys)
        has_classifier = any(name.startswith("cls.") for name in self._header.tensors)
        return "rerank" if "rerank" in kinds and has_classifier else kinds[0]

    def _longest(self, start: Setup, goal: Goal, header: Header) -> Setup | None:
        """A longer context than the goal's is not worth more layers in RAM."""
        return min(self._fitting(start, goal, header), key=lambda it: it.in_ram, default=None)

    def _fitting(self, start: Setup, goal: Goal, header: Header) -> Iterator[Setup]:
        for context in self._contexts(goal):
            steps = [replace(start, context=context, in_ram=it) for it in self._steps(goal)]
            first = bisect_left(steps, True, key=lambda it: self._card_holds(it, header))
            if first < len(steps) and self._fits(steps[first], header):
                yield steps[first]

    def _contexts(self, goal: Goal) -> Iterator[int]:
        """Yield the longest that is of use, and then each power of two below it."""
        is_chat = self._kind == "chat"
        context = LONGEST[goal.place] if is_chat else LONGEST_TEXT
        context = min(context, self.trained or context)
        shortest = min(goal.context if is_chat else K // 2, context)
        while context >= shortest:
            yield context
            context = 2 ** ((context - 1).bit_length() - 1) if context > 1 else 0

    def _steps(self, goal: Goal) -> list[int]:
        """List how many layers may be in RAM, fewest first. A few experts on the card gain nothing."""
        layers = self.model.blocks
        if goal.place == "experts in RAM":
            return [*range(1, layers * 3 // 4 + 1), layers]
        return list(range(1, layers + 1)) if goal.place == "layers in RAM" else [0]

    def _card_holds(self, setup: Setup, header: Header) -> bool:
        found = self.estimate(setup, header)
        return not any(replace(found, room=replace(self.room, ram=None)).warnings())

    def _fits(self, setup: Setup, header: Header | None = None) -> bool:
        found = self.estimate(setup, header)
        leaves_ram = self.room.ram is None or found.ram + SPARE_RAM <= self.room.ram
        return leaves_ram and not any(found.warnings())

    def _without_needless_savings(self, setup: Setup) -> Setup:
        if self._fits(richer := replace(setup, has_few_checkpoints=False)):
            setup = richer
        return richer if self._fits(richer := replace(setup, has_small_cache=False)) else setup

    def _by_weights_alone(self) -> Setup:
        vram, ram = (self.room.vram or 0) * self.room.has_card, self.room.ram
        on_card = (it for it in self._quants(WITH_A_CARD[0]) if it.size <= vram * UNKNOWN_SHARE)
        anywhere = (
            it
            for it in sorted(self.offer.quants, key=_distance_from_usual)
            if ram is None or it.size <= vram * UNKNOWN_SHARE + ram
        )
        if not (quant := next(on_card, None) or next(anywhere, None)):
            raise self._too_big()
        return replace(self._start(quant), drafts=False)

    def _too_big(self) -> Failure:
        smallest = min(self.offer.quants, key=lambda it: it.size)
        free = [f"{size(self.room.vram)} of VRAM"] if self.room.has_card and self.room.vram else []
        free += [f"{size(self.room.ram)} of RAM{self.room.where}"] if self.room.ram else []
        cause = (
            f"its {size(smallest.size)} of weights and a context do not fit in {' and '.join(free)}"
        )
        other = "a smaller quant or model" if len(self.offer.quants) == 1 else "a smaller model"
        more = "stop other guests" if self.room.is_the_hosts else "give the node more memory"
        return refusal(smallest.model, cause, f"Choose {other}, or {more}.")


def _distance_from_usual(quant: Quant) -> tuple[bool, int, bool, int]:
    """Order the quants: Q4_K_M, others of 4 bits, those with more bits, and those with fewer."""
    is_usual = quant.name.endswith("Q4_K_M")
    return quant.bits < USUAL_BITS, abs(quant.bits - USUAL_BITS), not is_usual, -quant.size


def _scaled(header: Header, quant: Quant, read: Quant) -> Header:
    """Guess a quant's header from that of another."""
    tensors = header.tensors.items()
    scaled = {name: replace(it, size=it.size * quant.size // read.size) for name, it in tensors}
    return replace(header, tensors=scaled)
