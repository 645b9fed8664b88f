"""llama-server's own LLAMA_ARG_ variables, as the profile keys that mean the same. Pure."""

from .keys import AUTO_PROJECTOR
from .types import choice

PREFIX = "LLAMA_ARG_"
_SAME_NAME = """MODEL HOST PORT ALIAS DEVICE N_PREDICT BATCH UBATCH THREADS CACHE_TYPE_K CACHE_TYPE_V
    CTX_CHECKPOINTS CACHE_RAM SPEC_TYPE SPEC_DRAFT_N_MAX SPEC_DRAFT_N_MIN SPEC_DRAFT_P_MIN REASONING
    MMPROJ FIT CACHE_REUSE THREADS_HTTP IMAGE_MIN_TOKENS IMAGE_MAX_TOKENS MTMD_BATCH_MAX_TOKENS
    CHAT_TEMPLATE_FILE MODELS_MAX SLOT_SAVE_PATH"""
_KEYS = {name: name for name in _SAME_NAME.split()} | {
    "HF_REPO": "MODEL",
    "CTX_SIZE": "CTX",
    "N_GPU_LAYERS": "NGLAYERS",
    "OVERRIDE_TENSOR": "CPUMOE",
    "FLASH_ATTN": "FLASHATTN",
    "N_PARALLEL": "PARALLEL",
    "DRAFT_MAX": "SPEC_DRAFT_N_MAX",
    "DRAFT_MIN": "SPEC_DRAFT_N_MIN",
    "DRAFT_P_MIN": "SPEC_DRAFT_P_MIN",
    "N_GPU_LAYERS_DRAFT": "GPU_LAYERS_DRAFT",
    **dict.fromkeys(("MODEL_DRAFT", "SPEC_DRAFT_MODEL", "SPEC_DRAFT_HF_REPO"), "DRAFT_MODEL"),
}
# For each variable that is on or off: its key, and that key's value in the two cases.
_SWITCHES = {
    "JINJA": ("JINJA_FLAG", "--jinja", "--no-jinja"),
    "NO_JINJA": ("JINJA_FLAG", "--no-jinja", "--jinja"),
    "MMAP": ("MMAP_FLAG", "--mmap", "--no-mmap"),
    "NO_MMAP": ("MMAP_FLAG", "--no-mmap", "--mmap"),
    "MLOCK": ("MLOCK_FLAG", "--mlock", ""),
    "EMBEDDINGS": ("KIND", "embedding", ""),
    "RERANKING": ("KIND", "rerank", ""),
    "NO_HOST": ("NO_HOST", "--no-host", ""),
    "MMPROJ_AUTO": ("MMPROJ_FLAG", AUTO_PROJECTOR, "--no-mmproj"),
    "NO_MMPROJ": ("MMPROJ_FLAG", "--no-mmproj", AUTO_PROJECTOR),
}
ON_OR_OFF = choice("on", "off")


def as_key(name: str, value: str) -> tuple[str, str]:
    """Return the key and value for a variable, or the same pair if no key means the same.

    Raise ValueError for a switch that is neither on nor off.
    """
    short = name.removeprefix(PREFIX) if name.startswith(PREFIX) and value else ""
    if short in _SWITCHES:
        key, on, off = _SWITCHES[short]
        return key, on if ON_OR_OFF.normalise(value) == "on" else off
    return _KEYS.get(short, name), value
