"""The lab's chat model: SmolLM2-135M-Instruct, converted from its published weights to GGUF."""

import json
import struct
import subprocess
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from shutil import copyfileobj
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

SOURCE = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def build(target: Path, scratch: Path, quantizer: Path) -> None:
    """Download the model and write it to `target` as Q8_0, with the `garbage` fault's tensor."""
    for name in FILES:
        with (
            urllib.request.urlopen(f"{SOURCE}/{name}", timeout=300) as reply,
            (scratch / name).open("wb") as file,
        ):
            copyfileobj(reply, file)
    unquantized = scratch / "f16.gguf"
    _convert(scratch, unquantized)
    last_norm = dict(_read_bfloat16(scratch / "model.safetensors"))["model.norm.weight"]
    target.with_name("output_norm.weight").write_bytes(last_norm.tobytes())
    subprocess.run([quantizer, unquantized, target, "Q8_0"], check=True, capture_output=True)


def _convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name("SmolLM2-135M-Instruct")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    _add_tokenizer(writer, source, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in _read_bfloat16(source / "model.safetensors"):
        if name.endswith("q_proj.weight"):
            tensor = _interleave_rotary_halves(tensor, heads)
        elif name.endswith("k_proj.weight"):
            tensor = _interleave_rotary_halves(tensor, kv_heads)
        stored = tensor.astype(np.float16) if tensor.ndim == 2 else tensor
        writer.add_tensor(str(names.get_name(name, try_suffixes=(".weight",))), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads((source / "tokenizer_config.json").read_bytes())
    writer.add_chat_template(settings["chat_template"])


def _read_bfloat16(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield a safetensors file's tensors. A bfloat16 is the upper half of a float32."""
    data = memoryview(path.read_bytes())
    (header_size,) = struct.unpack_from("<Q", data)
    header = json.loads(bytes(data[8 : 8 + header_size]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = (8 + header_size + offset for offset in entry["data_offsets"])
        widened = np.frombuffer(data[start:end], dtype="<u2").astype(np.uint32) << 16
        yield name, widened.view(np.float32).reshape(entry["shape"])


def _interleave_rotary_halves(rows: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """llama.cpp rotates neighbouring rows; the published weights pair a head's two halves."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
