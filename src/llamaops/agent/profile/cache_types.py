"""KV cache types for which a usual CUDA build has no flash attention kernel."""

from collections.abc import Mapping

_WITH_KERNELS = ("f32", "f16", "bf16", "q8_0", "q4_0")  # without GGML_CUDA_FA_ALL_QUANTS


def warning(values: Mapping[str, str]) -> str:
    key, value = (values.get(f"CACHE_TYPE_{part}") or "f16" for part in "KV")
    if values.get("FLASHATTN") == "off" or (key == value and key in _WITH_KERNELS):
        return ""
    return (
        f"most CUDA builds have no flash attention for a {key} key cache with a {value} value cache, "
        "so long prompts can be very slow. Use f16, q8_0 or q4_0 for both."
    )
