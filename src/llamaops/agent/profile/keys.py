"""The one table of profile keys. Validation, the Compose file and the reference come from it."""

from dataclasses import dataclass

from . import types
from .types import Type, choice, number, tokens, whole

ITSELF = "its value"  # in place of a flag: the value is the flag


@dataclass(frozen=True)
class Key:
    name: str
    flag: str | None
    type: Type
    help: str
    default: str = ""


# fmt: off
KEYS = {key.name: key for key in (
    Key("MODEL", "-hf", types.MODEL, "The model. A path is passed with `-m`."),
    Key("HOST", "--host", types.ADDRESS, "The node's address to listen on.", "0.0.0.0"),
    Key("PORT", "--port", whole(1, 65535), "The port to listen on.", "8089"),
    Key("ALIAS", "--alias", types.TEXT, "The model name that clients ask for.", "qwen3.6"),
    Key("DEVICE", "--device", types.TEXT, "The card. Naming it makes a start without CUDA fail.", "CUDA0"),
    Key("CTX", "-c", tokens(0), "Context size, shared by the slots; 0 is the model's own."),
    Key("N_PREDICT", "-n", tokens(-1), "The longest answer; -1 is no limit."),
    Key("NGLAYERS", "-ngl", whole(-1, 9999, "all", "auto"), "Layers on the GPU."),
    Key("CPUMOE", "-ot", types.TENSOR_RULES, "Tensors to place elsewhere; empty keeps experts on the GPU."),
    Key("FLASHATTN", "-fa", types.SWITCH, "Flash attention."),
    Key("BATCH", "-b", tokens(1), "Logical batch size."),
    Key("UBATCH", "-ub", tokens(1), "Physical batch size."),
    Key("THREADS", "-t", whole(-1), "Threads for generation."),
    Key("THREADS_BATCH", "-tb", whole(-1), "Threads for prompts."),
    Key("PARALLEL", "-np", whole(-1), "Slots: requests served at once."),
    Key("POLL", "--poll", whole(0, 100), "How hard threads poll for work."),
    Key("CACHE_TYPE_K", "-ctk", types.CACHE_TYPE, "Type of the key cache."),
    Key("CACHE_TYPE_V", "-ctv", types.CACHE_TYPE, "Type of the value cache; a quantized one needs flash attention."),
    Key("CTX_CHECKPOINTS", "--ctx-checkpoints", whole(0), "Context checkpoints for each slot."),
    Key("CACHE_RAM", "--cache-ram", whole(-1), "MiB of RAM for cached prompts; 0 is off."),
    Key("SPEC_TYPE", "--spec-type", types.WORD_LIST, "Speculative decoding, such as `draft-mtp`."),
    Key("SPEC_DRAFT_N_MAX", "--spec-draft-n-max", whole(0), "Most tokens to draft."),
    Key("SPEC_DRAFT_N_MIN", "--spec-draft-n-min", whole(0), "Fewest tokens to draft."),
    Key("SPEC_DRAFT_P_MIN", "--spec-draft-p-min", number(1), "Lowest probability of a drafted token."),
    Key("REASONING", "--reasoning", types.SWITCH, "Thinking before the answer."),
    Key("MMPROJ", "--mmproj", types.MODEL_FILE, "A vision projector. Without one, `--no-mmproj` is passed."),
    Key("FIT", "--fit", choice("on", "off"), "Let llama-server shrink unset values to fit.", "off"),
    Key("JINJA_FLAG", ITSELF, choice("--jinja", "--no-jinja"), "The chat template engine.", "--jinja"),
    Key("MLOCK_FLAG", ITSELF, choice("--mlock"), "Keep the model out of swap. It works only with `llama_memlock`. An empty value turns it off.", "--mlock"),
    Key("MMAP_FLAG", ITSELF, choice("--no-mmap", "--mmap"), "Whether to read the model into memory, or to map its file.", "--no-mmap"),
    Key("EXTRA_ARGS", ITSELF, types.ARGUMENTS, "Any other flags."),
    Key("MIN_TPS", None, number(100_000), "The lowest speed, in tok/s, that counts as healthy."),
)}
# fmt: on

REQUIRED = ("MODEL", "HOST", "PORT")
PASSED_THROUGH = ("LLAMA_ARG_", "GGML_")
