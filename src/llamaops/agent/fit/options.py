"""The settings that decide memory, as llama-server would take them from a profile. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from ..errors import refusal
from ..profile.command import Dialect, arguments

BYTES_PER_ELEMENT = {
    "f32": 4, "f16": 2, "bf16": 2, "q8_0": 34 / 32, "q5_1": 24 / 32, "q5_0": 22 / 32,
    "q4_1": 20 / 32, "q4_0": 18 / 32, "iq4_nl": 18 / 32, "f8_e4m3": 1,
}  # fmt: skip
AUTO_SLOTS = 4
RAM = -1  # in place of a card's index
_KEEPS_STATES = re.compile("draft-(mtp|eagle3|dflash|dspark|lilicorr)")
_EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"
PROMPT_CACHE_MIB = 8192  # llama-server's default


@dataclass(frozen=True)
class Options:
    context: int  # 0 is the model's own
    slots: int
    unified: bool  # the slots share one pool
    gpu_layers: int | None  # None is all
    rules: tuple[tuple[re.Pattern[str], int], ...]  # tensors, and the card that they go to
    cache: tuple[float, float]  # bytes for each element of a key, and of a value
    draft_cache: tuple[float, float]
    cache_on_card: bool
    full_window: bool
    mtp_drafts: int | None  # None without MTP
    ubatch: int
    flash_attention: bool
    prompt_cache_mib: int  # -1 is no limit
    sets_prompt_cache: bool
    checkpoints: int
    fits_itself: bool
    has_draft_model: bool
    state_drafts: int = 0  # drafted tokens for which a recurrent layer keeps a state each
    devices: tuple[str, ...] = ()  # as --device names them
    shares: tuple[float, ...] = ()  # of the layers, for each card
    split_mode: str = "layer"
    main_card: int = 0


def read(values: Mapping[str, str]) -> Options:
    given = _Given(values)
    slots = given.number(-1, "N_PARALLEL", "-np", "--parallel")
    layers = given.number(-1, "N_GPU_LAYERS", "-ngl", "--gpu-layers", "--n-gpu-layers")
    devices = given.text("", "DEVICE", "-dev", "--device")
    has_card, speculation = devices != "none", given.text("", "SPEC_TYPE", "--spec-type")
    uses_mtp = "draft-mtp" in speculation
    split = given.text("", "TENSOR_SPLIT", "-ts", "--tensor-split")
    drafts = given.number(3, "SPEC_DRAFT_N_MAX", "--spec-draft-n-max")
    batch = given.number(2048, "BATCH", "-b", "--batch-size")
    return Options(
        context=max(given.number(0, "CTX_SIZE", "-c", "--ctx-size"), 0),
        slots=slots if slots > 0 else AUTO_SLOTS,
        unified=slots <= 0 or given.is_on("KV_UNIFIED", "-kvu", "--kv-unified"),
        gpu_layers=0 if not has_card else layers if layers >= 0 else None,
        rules=_rules(given) if has_card else (),
        cache=(
            given.cache_type("CACHE_TYPE_K", "-ctk", "--cache-type-k"),
            given.cache_type("CACHE_TYPE_V", "-ctv", "--cache-type-v"),
        ),
        draft_cache=(
            given.cache_type("SPEC_DRAFT_CACHE_TYPE_K", "-ctkd", "--cache-type-k-draft"),
            given.cache_type("SPEC_DRAFT_CACHE_TYPE_V", "-ctvd", "--cache-type-v-draft"),
        ),
        cache_on_card=not given.is_on("NO_KV_OFFLOAD", "-nkvo", "--no-kv-offload"),
        full_window=given.is_on("SWA_FULL", "--swa-full"),
        mtp_drafts=max(drafts, 0) if uses_mtp else None,
        ubatch=max(min(given.number(512, "UBATCH", "-ub", "--ubatch-size"), batch), 1),
        flash_attention=given.text("auto", "FLASH_ATTN", "-fa", "--flash-attn") != "off",
        prompt_cache_mib=given.number(PROMPT_CACHE_MIB, "CACHE_RAM", "-cram", "--cache-ram"),
        sets_prompt_cache=bool(given.every("CACHE_RAM", "-cram", "--cache-ram")),
        checkpoints=given.number(32, "CTX_CHECKPOINTS", "-ctxcp", "--ctx-checkpoints"),
        fits_itself=given.text("on", "FIT", "-fit", "--fit") == "on",
        has_draft_model=bool(
            given.text("", "", "-md", "--model-draft", "--spec-draft-model", "--hf-repo-draft")
        ),
        state_drafts=max(drafts, 0) if _KEEPS_STATES.search(speculation) else 0,
        devices=tuple(filter(None, devices.split(","))) if has_card else (),
        shares=tuple(map(float, re.findall(r"[0-9]{0,9}\.?[0-9]{1,9}", split))),
        split_mode=given.text("layer", "SPLIT_MODE", "-sm", "--split-mode"),
        main_card=max(given.number(0, "MAIN_GPU", "-mg", "--main-gpu"), 0),
    )


class _Given:
    """A profile's settings.

    A flag overrides its LLAMA_ARG_ variable, and a later flag an earlier one.
    """

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values, self._args = values, arguments(values, Dialect())

    def every(self, variable: str, *flags: str) -> list[str]:
        first = self._values.get(f"LLAMA_ARG_{variable}")
        flagged = [value for flag, value in pairwise(self._args) if flag in flags]
        return [first, *flagged] if first else flagged

    def text(self, default: str, variable: str, *flags: str) -> str:
        return [default, *self.every(variable, *flags)][-1]

    def number(self, default: int, variable: str, *flags: str) -> int:
        """Read a number up to its first letter, as llama-server does.

        `all` and `auto` give the default.
        """
        digits = re.match(r"-?[0-9]{1,10}", self.text("", variable, *flags))
        return int(digits[0]) if digits else default

    def is_on(self, variable: str, *flags: str) -> bool:
        by_variable = self.text("", variable) in ("on", "enabled", "true", "1")
        return by_variable or any(flag in self._args for flag in flags)

    def cache_type(self, variable: str, *flags: str) -> float:
        if (name := self.text("f16", variable, *flags)) not in BYTES_PER_ELEMENT:
            raise refusal(flags[0], f"cannot be {name}", f"Give {', '.join(BYTES_PER_ELEMENT)}.")
        return BYTES_PER_ELEMENT[name]


def _rules(given: _Given) -> tuple[tuple[re.Pattern[str], int], ...]:
    lists = given.every("OVERRIDE_TENSOR", "-ot", "--override-tensor")
    rules = [rule.partition("=")[::2] for text in lists for rule in text.split(",")]
    if given.is_on("CPU_MOE", "-cmoe", "--cpu-moe"):
        rules.append((_EXPERTS, "CPU"))
    if (first := min(given.number(0, "N_CPU_MOE", "-ncmoe", "--n-cpu-moe"), 1000)) > 0:
        rules.append((rf"blk\.({'|'.join(map(str, range(first)))}){_EXPERTS}", "CPU"))
    try:
        return tuple((re.compile(pattern), _card_of(buffer)) for pattern, buffer in rules)
    except re.error as error:
        cause = f"{error.pattern!r} is not a regular expression: {error.msg}"
        raise refusal("CPUMOE", cause, "Give rules such as exps=CPU.") from None


def _card_of(buffer: str) -> int:
    index = re.search(r"\d\d?$", buffer)
    return RAM if re.search("^CPU|_Host$", buffer) else int(index[0]) if index else 0
