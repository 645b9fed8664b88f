"""The parts of a server's memory, and whether each is in VRAM or in RAM. Pure."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..gguf import Header
from .layers import Architecture
from .options import RAM, Options
from .placement import Placement

MIB = 2**20
PROMPT_CACHE = "prompt cache"
CARD_RUNTIME, PROGRAM = 256 * MIB, 256 * MIB  # rough: they vary with the card and the build
_INPUT = re.compile(
    r"(per_layer_)?token_embd\.|position_embd\.|token_types\."
)  # always read on the host
_BLOCK = re.compile(r"blk\.(\d{1,4})\.")


@dataclass(frozen=True)
class Part:
    name: str
    vram: int  # bytes
    ram: int
    exact: bool = True
    grows: bool = False  # it is empty at the start, and this is its limit
    cards: tuple[int, ...] = ()  # its VRAM on each card


class MemoryModel:
    """A model, as these options would load it."""

    def __init__(self, header: Header, options: Options, free: tuple[int, ...] = ()) -> None:
        self.header, self.options, self.model = header, options, Architecture(header.keys)
        self.placement = Placement(options, self.model.blocks, free)

    def weights(self) -> list[Part]:
        """Return the weights.

        An unused MTP layer is an estimate: build 9222 loads it, and later ones do not.
        """
        mtp = self._part("MTP weights", self._tensors(mtp=True))
        mtp = replace(mtp, exact=self.options.mtp_drafts is not None)
        return [self._part("weights", self._tensors(mtp=False)), *([mtp] if _total(mtp) else [])]

    def projector(self, size: int) -> Part:
        place = RAM if not self.placement.busy and not self.options.devices else 0
        return self._part("projector", [(place, size)], exact=False)

    def parts(self, context: int) -> list[Part]:
        """Return every part except the weights. The architecture must be known."""
        options, slots = self.options, self.options.slots
        cells = _padded(context) if options.unified else slots * _padded(_padded(context) // slots)
        window = self._cache(
            "sliding-window KV", "window", self._window_cells(cells), options.cache
        )
        state = self._state(slots * (1 + options.state_drafts))
        one_checkpoint = _total(self._state(1)) + _total(window) // slots
        prompt_cache = 0 if self.model.is_encoder else max(options.prompt_cache_mib, 0) * MIB
        runtimes = [(card, CARD_RUNTIME) for card in self.placement.busy]
        parts = [
            self._cache("KV cache", "full", cells, options.cache),
            window,
            state,
            self._mtp_cache(0 if options.mtp_drafts is None else cells),
            self._compute(cells if options.unified else cells // slots),
            self._part("runtime", [(RAM, PROGRAM), *runtimes], exact=False),
            Part(PROMPT_CACHE, 0, prompt_cache, grows=True),
            Part("checkpoints", 0, options.checkpoints * slots * one_checkpoint, False, grows=True),
        ]
        return [part for part in parts if _total(part)]

    def _tensors(self, *, mtp: bool) -> Iterator[tuple[int, float]]:
        tensors, output = self.header.tensors, self.model.blocks
        for name, tensor in tensors.items():
            layer = int(block[1]) if (block := _BLOCK.match(name)) else output
            if (self.model.mtp_from <= layer < output) != mtp:
                continue
            usual = RAM if _INPUT.match(name) else self.placement.of_layer(layer)
            ruled = (card for rule, card in self.options.rules if rule.search(name))
            yield next(ruled, usual), tensor.size
        embedding = tensors.get("token_embd.weight")
        is_tied = "output.weight" not in tensors and not self.model.is_encoder
        if embedding and not mtp and is_tied and (last := self.placement.of_layer(output)) != RAM:
            yield last, embedding.size  # it serves as the output too, so the card gets a copy

    def _mtp_cache(self, cells: int) -> Part:
        """Size the MTP cache by the larger of the main and draft types: builds differ in which they use."""
        main, draft = self.options.cache, self.options.draft_cache
        larger = self._cache("MTP KV", "mtp", cells, max(main, draft, key=sum))
        return replace(larger, exact=main == draft)

    def _cache(self, name: str, kind: str, cells: int, types: tuple[float, float]) -> Part:
        key, value = types
        return self._by_layer(
            name,
            (
                cells * (layer.key * key + layer.value * value) * (layer.kind == kind)
                for layer in self.model.layers()
            ),
        )

    def _state(self, copies: int) -> Part:
        return self._by_layer("recurrent state", (copies * it.state for it in self.model.layers()))

    def _by_layer(self, name: str, sizes: Iterable[float]) -> Part:
        place = self.placement.of_layer if self.options.cache_on_card else lambda _: RAM
        return self._part(name, ((place(index), size) for index, size in enumerate(sizes)))

    def _window_cells(self, cells: int) -> int:
        options, window = self.options, self.model.window
        if options.full_window:
            return cells
        if options.unified:
            return _padded(min(cells, window * options.slots + options.ubatch))
        return options.slots * _padded(min(cells // options.slots, window + options.ubatch))

    def _compute(self, cells: int) -> Part:
        """Estimate the compute buffers.

        They are sized for the largest step of a batch: logits or attention.
        """
        options, tokens = self.options, min(self.options.ubatch, cells)
        vocabulary = self.header.keys.get("tokenizer.ggml.tokens")
        logits = 4 * tokens * (len(vocabulary) if isinstance(vocabulary, list | range) else 0)
        if self.model.is_encoder:  # it has no logits, and attends only within one batch
            logits, cells = 0, tokens
        heads = self.model.number("attention.head_count", 0)
        attention = tokens * cells * (6 if options.flash_attention else 4 * (heads + 1))
        activations = 4 * tokens * 12 * self.model.number("embedding_length", 0)
        mask = 4 * tokens * cells  # an input, which is built in RAM
        copies = (self.placement.input_copies - 1) * mask
        *others, last = self.placement.busy or [RAM]
        # The last card has the logits, and the context of the MTP layers.
        contexts = 1 if options.mtp_drafts is None else 2
        pieces = [(card, attention + activations + copies) for card in others]
        pieces += [(last, (max(logits, attention) + activations + copies) * contexts)]
        pieces += [] if last == RAM else [(RAM, mask + copies)]
        return self._part("compute buffers", pieces, exact=False)

    def _part(self, name: str, pieces: Iterable[tuple[int, float]], *, exact: bool = True) -> Part:
        sizes = [0.0] * (self.placement.count + 1)  # RAM is the last
        for place, size in pieces:
            sizes[min(place, self.placement.count - 1)] += size
        *cards, ram = map(round, sizes)
        return Part(name, sum(cards), ram, exact, cards=tuple(cards))


def _padded(cells: int) -> int:
    return max(math.ceil(cells / 256), 1) * 256


def _total(part: Part) -> int:
    return part.vram + part.ram
