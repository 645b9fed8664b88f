"""Detecting whether a probe can evict a user's long cached prompt."""

import re
from collections.abc import Mapping
from pathlib import Path

from .. import gguf
from ..probe.api import QUICK_TIMEOUT, Api
from ..stack.server import Container

# Such layers cannot be rewound, so a saved prompt is useful only with the right checkpoint.
_PARTIAL_MEMORY = re.compile(r"\.(ssm|wkv|shortconv)\.|\.attention\.sliding_window$")
_WINDOWED_WITH_NO_KEY = ("llama4",)


def risk(container: Container, api: Api) -> str:
    """Say why a probe can evict a cached prompt, or return an empty string if it cannot."""
    cache = container.setting("CACHE_RAM", "--cache-ram", "-cram")
    if cache == "0":
        return "it has no prompt cache"
    props = api.request("/props", QUICK_TIMEOUT)
    if props.get("total_slots") not in (1, None):
        return ""
    model = props.text_at("model_path")
    seen_from = "root" if model.startswith("/") else "cwd"  # as the server's own process sees it
    path = Path(f"/proc/{container.pid}/{seen_from}", model.lstrip("/"))
    try:
        partial = has_partial_memory(gguf.model_keys(path))
    except (OSError, ValueError):
        return "it has one slot, and a model of unknown kind"
    return "it has one slot, and a hybrid or sliding-window model" if partial else ""


def has_partial_memory(keys: Mapping[str, object]) -> bool:
    by_key = any(value and _PARTIAL_MEMORY.search(key) for key, value in keys.items())
    return by_key or keys.get("general.architecture") in _WINDOWED_WITH_NO_KEY
