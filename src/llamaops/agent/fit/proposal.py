"""A new profile for a model: its values, each with the reason for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import refusal
from ..gpu.kinds import gpu_of
from ..models.hub import Hub
from ..progress import size
from ..state.change import HubConfig
from ..state.settings import NodeSettings
from ..system import host
from . import offers, sources
from .estimate import Estimate, FreeMemory
from .offers import Offer
from .sizing import LONGEST, Machine, Setup, Sizing


@dataclass(frozen=True)
class Choice:
    values: dict[str, str]
    reason: str


@dataclass(frozen=True)
class Proposal:
    choices: list[Choice]
    estimate: Estimate

    @property
    def values(self) -> dict[str, str]:
        return {key: value for choice in self.choices for key, value in choice.values.items()}


def this_machine(node: NodeSettings, given: FreeMemory, defaults: dict[str, str]) -> Machine:
    gpu = gpu_of(node)
    room = sources.free_memory(gpu, gpu.read()).overridden_by(given)
    if room.has_card and not room.vram:
        raise refusal(node.name, "its card's VRAM cannot be read", "Run doctor, or give --vram.")
    return Machine(room, defaults, host.physical_cores())


def for_hub_model(model: str, access: HubConfig, machine: Machine) -> Proposal:
    with sources.refusing(model):
        return propose(offers.of_hub(model, Hub(access)), machine)


def for_file(path: Path, machine: Machine) -> Proposal:
    with sources.refusing(str(path)):
        return propose(offers.of_file(path), machine)


def propose(offer: Offer, machine: Machine) -> Proposal:
    sizing = Sizing(offer, machine)
    setup = sizing.choose()
    values = setup.values | ({"THREADS": str(machine.cores)} if machine.cores else {})
    choices = [
        Choice({key: values[key] for key in keys.split() if key in values}, reason)
        for keys, reason in _reasons(sizing, setup)
    ]
    choices = [choice for choice in choices if choice.values]
    if offer.projector and not setup.projector and setup.kind == "chat":
        reason = f"It can read images with {size(offer.projector.size)} more, if you add"
        choices.append(Choice({}, f"{reason} MMPROJ={offer.projector.model}"))
    return Proposal(choices, sizing.estimate(setup))


def _reasons(sizing: Sizing, setup: Setup) -> Iterator[tuple[str, str]]:
    """Yield the keys of each choice with its reason. Those that the setup lacks are dropped."""
    yield "MODEL", f"{_why_the_quant(sizing.offer, setup)}: {size(setup.quant.size)}."
    yield "KIND", f"Its header shows that it is for {setup.kind}, and not for chat."
    unknown = f"llamaops cannot estimate the architecture {sizing.model.name}"
    yield "FIT", f"{unknown}, so llama-server chooses the context and the layers at each start."
    yield "NGLAYERS CPUMOE EXTRA_ARGS", _why_the_place(setup)
    yield "CTX", _why_the_context(sizing.trained, setup)
    yield "BATCH UBATCH", "A text must fit in one batch."
    yield "PARALLEL", "One request at a time, with the whole context. Others wait their turn."
    yield "FLASHATTN CACHE_TYPE_K CACHE_TYPE_V", "An 8-bit cache halves the context's memory."
    yield "CTX_CHECKPOINTS", "The usual 32 checkpoints could fill the RAM."
    yield "MMPROJ", "Its projector, with which it reads images."
    yield "SPEC_TYPE SPEC_DRAFT_N_MAX", "It has MTP layers, which draft tokens for faster answers."
    yield "THREADS", "One for each physical core of the node."


def _why_the_quant(offer: Offer, setup: Setup) -> str:
    if len(offer.quants) == 1:
        return "The model"
    if setup.place == "card":
        return "The largest quant, up to 8 bits, that leaves room for a useful context"
    return "The quant nearest to 4 bits that fits, since a larger one is slower in RAM"


def _why_the_place(setup: Setup) -> str:
    some = f"{setup.in_ram} of its {setup.layers} layers"
    if setup.place == "layers in RAM":
        return (
            f"It is too large for the card, so {some} run on the CPU. That is several times slower."
        )
    if setup.place == "experts in RAM":
        experts = "its experts" if setup.in_ram == setup.layers else f"the experts of {some}"
        return f"It is too large for the card, so {experts} stay in RAM. A token uses only a few."
    return "All of it is on the card."


def _why_the_context(trained: int, setup: Setup) -> str:
    if setup.context == trained:
        return "The context that it was trained for."
    if setup.kind != "chat":
        return "The longest text that it takes."
    if setup.place and setup.context == LONGEST[setup.place]:
        return "A longer context is seldom worth its memory. `fit` says how much more would fit."
    return "The longest power of two that fits, with some memory to spare."
