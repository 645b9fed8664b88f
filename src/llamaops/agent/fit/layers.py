"""What each layer of a model stores for a conversation. Pure. An invalid header raises ValueError."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

_PLAIN = (
    "llama mistral3 qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3vl qwen3vlmoe gemma phi3 glm4 glm4moe "
    "granite granitemoe smollm3 command-r starcoder2 internlm2 seed_oss minimax-m2"
)
# In each group of this many layers, the last sees the whole context. Gemma 4's header lists them.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma4": 6, "gpt-oss": 2, "cohere2": 4}
_HYBRID = ("qwen35", "qwen35moe", "qwen3next")
# These read a whole text at once, and store nothing for later.
_ENCODERS = """bert jina-bert-v2 jina-bert-v3 nomic-bert nomic-bert-moe neo-bert eurobert modern-bert
    gemma-embedding"""
KNOWN = (*_PLAIN.split(), *_WINDOW_PERIODS, *_HYBRID, *_ENCODERS.split())
MAX_LAYERS = 1024


@dataclass(frozen=True)
class Layer:
    kind: Literal["full", "window", "recurrent", "shared", "mtp"]
    key: int = 0  # elements for each token
    value: int = 0
    state: int = 0  # bytes for each slot


class Architecture:
    def __init__(self, keys: Mapping[str, Any]) -> None:
        self.name, self._keys = str(keys.get("general.architecture", "")), keys
        if not self.name:
            raise ValueError("its header names no architecture")
        self.blocks = self.number("block_count")  # with the MTP layers, which come last
        self.mtp_from = self.blocks - self.number("nextn_predict_layers", 0)
        if not 0 < self.mtp_from <= self.blocks <= MAX_LAYERS:
            raise ValueError(f"its header claims {self.blocks} layers, {self.mtp_from} without MTP")

    @property
    def is_known(self) -> bool:
        return self.name in KNOWN and not self.number("attention.kv_lora_rank", 0)

    @property
    def is_encoder(self) -> bool:
        return self.name in _ENCODERS.split()

    @property
    def can_quantize_cache(self) -> bool:
        """A quantized cache has blocks of 32 elements, and a block cannot span two heads."""
        heads = self.number("attention.head_count", 0)
        usual = self.number("embedding_length", 0) // max(heads, 1)
        return all(
            self.number(f"attention.{it}_length", usual) % 32 == 0 for it in ("key", "value")
        )

    def number(self, name: str, default: int | None = None, layer: int = 0) -> int:
        """Return a header key's value. Some keys have one value for each layer."""
        value = self._keys.get(key := f"{self.name}.{name}", default)
        if isinstance(value, list) and layer < len(value):
            value = value[layer]
        if value is None:
            raise ValueError(f"its header lacks {key}")
        if not isinstance(value, int) or not 0 <= value < 2**28:
            raise ValueError(f"its header gives {key} as {str(value)[:40]}")
        return value

    def layers(self) -> list[Layer]:
        return [] if self.is_encoder else [self._layer(index) for index in range(self.blocks)]

    def _layer(self, index: int) -> Layer:
        if index >= self.mtp_from:
            return Layer("mtp", *self._widths(index))
        if index >= self.mtp_from - self.number("attention.shared_kv_layers", 0):
            return Layer("shared")
        if self._is_recurrent(index):
            return Layer("recurrent", state=self._state())
        if self._has_window(index):
            return Layer("window", *self._widths(index, "_swa"))
        return Layer("full", *self._widths(index))

    def _widths(self, index: int, suffix: str = "") -> tuple[int, int]:
        heads = self.number("attention.head_count", 0, index)
        kv_heads = self.number("attention.head_count_kv", heads or None, index)
        usual = self.number("embedding_length", 0) // heads if heads else None

        def width(name: str) -> int:
            return kv_heads * self.number(name + suffix, self.number(name, usual))

        return width("attention.key_length"), width("attention.value_length")

    def _is_recurrent(self, index: int) -> bool:
        if self.name not in _HYBRID:
            return False
        by_interval = (index + 1) % max(self.number("full_attention_interval", 4), 1) != 0
        return bool(self.number("attention.recurrent_layers", by_interval, index))

    def _has_window(self, index: int) -> bool:
        if self.name not in _WINDOW_PERIODS or not self.window:
            return False
        key = "attention.sliding_window_pattern"
        pattern = self.number(key, _WINDOW_PERIODS[self.name], index)
        if isinstance(self._keys.get(f"{self.name}.{key}"), list):
            return bool(pattern)
        return not pattern or index % pattern < pattern - 1

    @property
    def window(self) -> int:
        return self.number("attention.sliding_window", 4096 if self.name == "gemma2" else 0)

    def _state(self) -> int:
        kernel, inner, state, groups = (
            self.number(f"ssm.{name}")
            for name in ("conv_kernel", "inner_size", "state_size", "group_count")
        )
        return 4 * (max(kernel - 1, 0) * (inner + 2 * groups * state) + state * inner)
