"""The lab's chat models, converted from their published weights to GGUF."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from lab import projector
from lab.layout import PROJECTOR_FILE
from lab.weights import download, read_tensors, write_out

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
Tensor = NDArray[np.float32]


def build(repository: str, target: Path, scratch: Path, quantizer: Path) -> None:
    """Download a model, and write it to `target` as Q8_0.

    Beside it go its projector, if it has one, and the tensor that the `garbage` fault looks for.
    """
    download(repository, FILES, scratch)
    config = json.loads((scratch / "config.json").read_text())
    if "chat_template" not in json.loads((scratch / "tokenizer_config.json").read_bytes()):
        download(repository, ["chat_template.jinja"], scratch)
    unquantized = scratch / "f16.gguf"
    _convert(repository, config.get("text_config", config), scratch, unquantized)
    subprocess.run([quantizer, unquantized, target, "Q8_0"], check=True, capture_output=True)
    last_norm = next(it for name, it in _text_tensors(scratch) if name == "model.norm.weight")
    target.with_name(f"{target.stem}_norm.weight").write_bytes(last_norm.tobytes())
    if "vision_config" in config:
        projector.convert(scratch, target.with_name(PROJECTOR_FILE))


def _convert(repository: str, config: dict[str, Any], source: Path, target: Path) -> None:
    is_granite = "logits_scaling" in config
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(target, "granite" if is_granite else "llama")
    writer.add_name(repository.partition("/")[2])
    _add_shape(writer, config)
    _add_tokenizer(writer, source, "dbrx" if is_granite else "smollm")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in _text_tensors(source):
        if name.endswith("q_proj.weight"):
            tensor = _interleave_rotary_halves(tensor, heads)
        elif name.endswith("k_proj.weight"):
            tensor = _interleave_rotary_halves(tensor, kv_heads)
        stored = tensor.astype(np.float16) if tensor.ndim == 2 else tensor
        writer.add_tensor(str(names.get_name(name, try_suffixes=(".weight",))), stored)
    write_out(writer)


def _text_tensors(source: Path) -> Iterator[tuple[str, Tensor]]:
    """Yield the language model's tensors, under the names that a Llama has."""
    for name, tensor in read_tensors(source):
        if "shared_mlp.input_linear" in name:
            for part, rows in zip(("gate_proj", "up_proj"), np.split(tensor, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}"), rows
        elif not name.startswith(("model.vision_model.", "model.connector.")):
            name = name.replace("shared_mlp.output_linear", "mlp.down_proj")
            yield name.replace("model.text_model.", "model."), tensor


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    if writer.arch == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, source: Path, pre_tokenizer: str) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    settings = json.loads((source / "tokenizer_config.json").read_bytes())
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = {
        token["content"]: gguf.TokenType.CONTROL
        if token["special"]
        else gguf.TokenType.USER_DEFINED
        for token in added
    }
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(vocabulary[settings["bos_token"]])
    writer.add_eos_token_id(vocabulary[settings["eos_token"]])
    writer.add_add_bos_token(False)
    template = settings.get("chat_template") or (source / "chat_template.jinja").read_text()
    writer.add_chat_template(template)


def _interleave_rotary_halves(rows: Tensor, heads: int) -> Tensor:
    """llama.cpp rotates neighbouring rows; the published weights pair a head's two halves."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
