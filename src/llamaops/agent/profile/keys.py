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
    Key("KIND", None, choice("chat", "embedding", "rerank"), "What the model does. It sets the server's flag, and chooses the probe. Default: `chat`"),
    Key("MODELS", None, types.PROFILE_NAMES, "In place of `MODEL`: profiles to serve together. The first also answers to this profile's `ALIAS`."),
    Key("MODELS_MAX", "--models-max", whole(1, 99), "How many of `MODELS` are loaded at once. Default: all"),
    Key("MODEL_ID", None, types.MODEL_ID, "For one of `MODELS`: its id in `/v1/models`. Default: the profile's name"),
    Key("LOAD_ON_STARTUP", None, choice("on", "off"), "For one of `MODELS`: `off` loads it only when a client asks. Default: on for as many as `MODELS_MAX` allows"),
    Key("HOST", "--host", types.ADDRESS, "The node's address to listen on.", "0.0.0.0"),
    Key("PORT", "--port", whole(1, 65535), "The port to listen on.", "8089"),
    Key("ALIAS", "--alias", types.TEXT, "The model's name, or a comma list of names. The server shows the first in alphabetical order.", "qwen3.6"),
    Key("DEVICE", "--device", types.TEXT, "The cards, as `llama-server --list-devices` names them. On a node, the default is every card that it was given.", "CUDA0"),
    Key("CTX", "-c", tokens(0), "Context size, shared by the slots; 0 is the model's own."),
    Key("N_PREDICT", "-n", tokens(-1), "The longest answer, if a request sets no limit of its own; -1 is no limit."),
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
    Key("CACHE_RAM", "--cache-ram", whole(-1), "MiB of RAM for cached prompts; 0 is off. Default: what `fit` says is left, and 8192 at most"),
    Key("SPEC_TYPE", "--spec-type", types.WORD_LIST, "Speculative decoding, such as `draft-mtp`."),
    Key("SPEC_DRAFT_N_MAX", "--spec-draft-n-max", whole(0), "Most tokens to draft."),
    Key("SPEC_DRAFT_N_MIN", "--spec-draft-n-min", whole(0), "Fewest tokens to draft."),
    Key("SPEC_DRAFT_P_MIN", "--spec-draft-p-min", number(1), "Lowest probability of a drafted token."),
    Key("REASONING", "--reasoning", types.SWITCH, "Thinking before the answer."),
    Key("MMPROJ", "--mmproj", types.MODEL_FILE, "A vision projector. Without one, `--no-mmproj` is passed."),
    Key("IMAGE_MIN_TOKENS", "--image-min-tokens", tokens(1), "The fewest tokens that an image takes."),
    Key("IMAGE_MAX_TOKENS", "--image-max-tokens", tokens(1), "The most tokens that an image takes."),
    Key("MTMD_BATCH_MAX_TOKENS", "--mtmd-batch-max-tokens", tokens(1), "The most image tokens in one batch. Build 9222 does not have this flag."),
    Key("DRAFT_MODEL", "-md", types.MODEL, "A draft model, for speculative decoding. One from the hub is passed with `--hf-repo-draft`."),
    Key("GPU_LAYERS_DRAFT", "--gpu-layers-draft", whole(-1, 9999, "all", "auto"), "The draft model's layers on the GPU."),
    Key("LORA", "--lora", types.MODEL_FILE, "A LoRA adapter."),
    Key("CHAT_TEMPLATE_FILE", "--chat-template-file", types.FILE, "A Jinja chat template, in place of the model's own."),
    Key("CACHE_REUSE", "--cache-reuse", tokens(0), "The smallest part of a cached prompt that is reused after an edit; 0 is off."),
    Key("THREADS_HTTP", "--threads-http", whole(-1), "Threads for HTTP requests."),
    Key("SLOT_SAVE_PATH", "--slot-save-path", types.FOLDER, "Where clients may save slots. `deploy` mounts a writable folder of the node there."),
    Key("SLEEP_IDLE_SECONDS", "--sleep-idle-seconds", whole(-1), "Unload the model after so many idle seconds; -1 is never."),
    Key("NO_HOST", ITSELF, choice("--no-host"), "Keep weights that are in RAM out of the GPU's pinned buffer."),
    Key("FIT", "--fit", choice("on", "off"), "Let llama-server shrink unset values to fit.", "off"),
    Key("JINJA_FLAG", ITSELF, choice("--jinja", "--no-jinja"), "The chat template engine.", "--jinja"),
    Key("MLOCK_FLAG", ITSELF, choice("--mlock"), "Keep the model out of swap. On a node, the default is empty unless `llama_memlock` lets it work.", "--mlock"),
    Key("MMAP_FLAG", ITSELF, choice("--no-mmap", "--mmap"), "Whether to read the model into memory, or to map its file.", "--no-mmap"),
    Key("EXTRA_ARGS", ITSELF, types.ARGUMENTS, "Any other flags."),
    Key("MIN_TPS", None, number(100_000), "The lowest speed, in tok/s, that counts as healthy."),
)}
# fmt: on

REQUIRED = ("MODEL", "HOST", "PORT")
# The keys of a profile that has MODELS. Any other would override that key in all of its models.
ROUTER_KEYS = ("MODELS", "MODELS_MAX", "HOST", "PORT", "ALIAS", "THREADS_HTTP", "EXTRA_ARGS")
PASSED_THROUGH = ("LLAMA_ARG_", "GGML_", "CUDA_DEVICE_")
FILE_KEYS = ("MODEL", "DRAFT_MODEL", "MMPROJ", "LORA", "CHAT_TEMPLATE_FILE")
# The flag that each kind of model needs: for a path, and for a name on the hub.
MODEL_FLAGS = {
    "MODEL_FLAG": ("MODEL", ("-m", "--model"), ("-hf", "-hfr", "--hf-repo")),
    "DRAFT_FLAG": (
        "DRAFT_MODEL",
        ("-md", "--model-draft", "--spec-draft-model"),
        ("--hf-repo-draft", "-hfd", "-hfrd", "--spec-draft-hf"),
    ),
}
AUTO_PROJECTOR = "--mmproj-auto"  # as MMPROJ_FLAG: use the projector in the model's repository
# The node adds this to `.env`. It is no part of the profile, and a CACHE_RAM there overrides it.
CHOSEN_CACHE_RAM = "\nLLAMA_ARG_CACHE_RAM={} # what the RAM leaves; to choose, add CACHE_RAM\n"
