"""Converting a llama-server's real arguments to the profile that gives the same server. Pure."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from . import variables
from .command import LOAD_MODES
from .keys import FILE_KEYS, ITSELF, KEYS, PASSED_THROUGH
from .types import KIND_FLAGS

_SPELLINGS = {
    "MODEL": "-m --model -hfr --hf-repo",
    "ALIAS": "-a",
    "DEVICE": "-dev",
    "CTX": "--ctx-size",
    "N_PREDICT": "--predict --n-predict",
    "NGLAYERS": "--gpu-layers --n-gpu-layers",
    "CPUMOE": "--override-tensor",
    "FLASHATTN": "--flash-attn",
    "BATCH": "--batch-size",
    "UBATCH": "--ubatch-size",
    "THREADS": "--threads",
    "THREADS_BATCH": "--threads-batch",
    "PARALLEL": "--parallel",
    "CACHE_TYPE_K": "--cache-type-k",
    "CACHE_TYPE_V": "--cache-type-v",
    "CTX_CHECKPOINTS": "-ctxcp --swa-checkpoints",
    "CACHE_RAM": "-cram",
    "SPEC_DRAFT_N_MAX": "--draft-max --draft-n --draft",
    "SPEC_DRAFT_N_MIN": "--draft-min --draft-n-min",
    "SPEC_DRAFT_P_MIN": "--draft-p-min",
    "MMPROJ": "-mm",
    "FIT": "-fit",
    "REASONING": "-rea",
    "DRAFT_MODEL": "--model-draft --spec-draft-model -hfd -hfrd --hf-repo-draft --spec-draft-hf",
    "GPU_LAYERS_DRAFT": "-ngld --n-gpu-layers-draft --spec-draft-ngl",
    # These are not profile keys, but they must not stay in EXTRA_ARGS.
    "API_KEY": "--api-key",
    "API_KEY_FILE": "--api-key-file",
    "HF_TOKEN": "-hft --hf-token",
    "HF_FILE": "-hff --hf-file",
    "MODELS_DIR": "--models-dir",
    "MODELS_PRESET": "--models-preset",
    "LOAD_MODE": "-lm --load-mode",
}
_KEY_OF_FLAG = {key.flag: name for name, key in KEYS.items() if key.flag not in (None, ITSELF)}
_KEY_OF_FLAG |= {flag: name for name, flags in _SPELLINGS.items() for flag in flags.split()}
_SWITCHES = {
    **dict.fromkeys(("--jinja", "--no-jinja"), "JINJA_FLAG"),
    **dict.fromkeys(("--mmap", "--no-mmap"), "MMAP_FLAG"),
    "--mlock": "MLOCK_FLAG",
    "--no-host": "NO_HOST",
}
_KIND_OF_FLAG = {flag: kind for kind, flags in KIND_FLAGS.items() for flag in flags}
_ALWAYS_PASSED = ("--metrics", "--no-mmproj", "--no-mmproj-auto")
_KEY_OF_VARIABLE = {
    **dict.fromkeys(("LLAMA_API_KEY", "LLAMA_ARG_API_KEY"), "API_KEY"),
    "LLAMA_ARG_API_KEY_FILE": "API_KEY_FILE",
    "LLAMA_ARG_LOAD_MODE": "LOAD_MODE",
    "LLAMA_ARG_HF_FILE": "HF_FILE",
    "LLAMA_ARG_MODELS_DIR": "MODELS_DIR",
    "LLAMA_ARG_MODELS_PRESET": "MODELS_PRESET",
}
_AS_WRITTEN = (
    *FILE_KEYS,
    "HOST",
    "PORT",
)  # these depend on the container, and are translated later


@dataclass(frozen=True)
class Recognised:
    values: dict[str, str]  # profile keys
    aside: dict[str, str]  # what no profile holds, such as API_KEY and MODELS_DIR


def recognise(args: list[str], env: Mapping[str, str]) -> Recognised:
    """Convert arguments to profile values. Our defaults are turned off where no flag was passed."""
    found = dict.fromkeys(("FIT", "JINJA_FLAG", "MMAP_FLAG", "MLOCK_FLAG"), "")
    extra: list[str] = []
    for name, text in env.items():
        if text and (name in _KEY_OF_VARIABLE or name.startswith(PASSED_THROUGH)):
            with suppress(ValueError):
                name, text = variables.as_key(name, text)
            if name in KEYS and KEYS[name].flag != ITSELF and not _fits(name, text, found):
                extra += [KEYS[name].flag or "", text]  # such as 32K, which the server reads as 32
            elif name != "LLAMA_ARG_ENDPOINT_METRICS":
                found[_KEY_OF_VARIABLE.get(name, name)] = text
    for flag, value in _paired(args):
        name = _KEY_OF_FLAG.get(flag, "")
        if flag in _SWITCHES:
            found[_SWITCHES[flag]] = flag
        elif flag in _KIND_OF_FLAG:  # a rerank server has embeddings on too
            found["KIND"] = max(_KIND_OF_FLAG[flag], found.get("KIND", ""))
        elif name == "API_KEY" and value:  # these add up
            found[name] = ",".join(filter(None, (found.get(name), value)))
        elif value is not None and _fits(name, value, found) and not _is_overridden(name, extra):
            found[name] = value
        elif flag not in _ALWAYS_PASSED:
            extra += [flag] if value is None else [flag, value]
    found |= _load_flags(mode) if (mode := found.pop("LOAD_MODE", "")) else {}
    aside = {name: found.pop(name) for name in _SPELLINGS if name not in KEYS and name in found}
    return Recognised(found | ({"EXTRA_ARGS": shlex.join(extra)} if extra else {}), aside)


def _load_flags(mode: str) -> dict[str, str]:
    """Use the keys that every build understands, if they can express this mode."""
    for (mapped, locked), name in LOAD_MODES.items():
        if name == mode:
            return {
                "MMAP_FLAG": "--mmap" if mapped else "--no-mmap",
                "MLOCK_FLAG": "--mlock" * locked,
            }
    return {"LLAMA_ARG_LOAD_MODE": mode}


def key_of_flag(flag: str) -> str | None:
    return _KEY_OF_FLAG.get(flag) or _SWITCHES.get(flag)


def kind_of(values: Mapping[str, str]) -> str:
    """Say what a server with these values does. One that names no model is a router."""
    return (values.get("KIND") or "chat") if values.get("MODEL") else "router"


def _paired(args: list[str]) -> Iterator[tuple[str, str | None]]:
    """Pair each flag with its value. An old build's `-fa` takes none."""
    words = list(reversed(args))
    while words:
        word = words.pop()
        takes_value = word in _KEY_OF_FLAG and words
        bare = _KEY_OF_FLAG.get(word) == "FLASHATTN" and takes_value and words[-1].startswith("-")
        yield word, words.pop() if takes_value and not bare else None


def _fits(name: str, value: str, found: Mapping[str, str]) -> bool:
    """Return whether a value can go in its profile key unchanged. 160K and a second -ot cannot."""
    if name == "LORA" and (name in found or "," in value):  # these add up
        return False
    if name in _AS_WRITTEN or name not in KEYS:
        return True
    try:
        return KEYS[name].type.normalise(value) == value and not (
            name == "CPUMOE" and name in found
        )
    except ValueError:
        return False


def _is_overridden(name: str, extra: list[str]) -> bool:
    """Return whether EXTRA_ARGS has this flag already.

    It comes last, so a later value must go there too.
    """
    return any(_KEY_OF_FLAG.get(word) == name for word in extra)
