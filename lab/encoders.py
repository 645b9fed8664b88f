"""The lab's embedding and rerank models: two MiniLMs, converted from their published weights to GGUF."""

import json
from pathlib import Path
from typing import Any

import gguf

from lab.weights import download, read_tensors, write_out

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
FILES = ("config.json", "tokenizer.json", "model.safetensors")
FIRST_NORM = "embeddings.LayerNorm.weight"
# A reranker scores a pair with these. An embedding model has a pooler too, and does not use it.
HEAD = {"pooler.dense": "cls", "classifier": "cls.output"}


def build(repository: str, target: Path, scratch: Path) -> None:
    """Download a model and write it to `target` as F32, with the `garbage` fault's tensor."""
    download(repository, FILES, scratch)
    config = json.loads((scratch / "config.json").read_text())
    tensors = {name.removeprefix("bert."): it for name, it in read_tensors(scratch)}
    is_reranker = "classifier.weight" in tensors
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_name(repository.partition("/")[2])
    writer.add_pooling_type(gguf.PoolingType.RANK if is_reranker else gguf.PoolingType.MEAN)
    _add_shape(writer, config)
    _add_tokenizer(writer, scratch)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        part, _, suffix = name.rpartition(".")
        if part not in HEAD:
            writer.add_tensor(f"{names.get_name(part)}.{suffix}", tensor)
        elif is_reranker:
            writer.add_tensor(f"{HEAD[part]}.{suffix}", tensor)
    write_out(writer)
    target.with_name(f"{target.stem}_norm.weight").write_bytes(tensors[FIRST_NORM].tobytes())


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)


def _add_tokenizer(writer: gguf.GGUFWriter, source: Path) -> None:
    """WordPiece marks the pieces inside a word with ##. llama.cpp marks those that start one."""
    vocabulary = json.loads((source / "tokenizer.json").read_bytes())["model"]["vocab"]
    tokens, kinds = [], []
    for token in sorted(vocabulary, key=vocabulary.get):
        is_special = token.startswith("[") and token.endswith("]")
        is_inner = token.startswith("##")
        tokens.append(token if is_special else token[2:] if is_inner else f"\u2581{token}")
        kinds.append(gguf.TokenType.CONTROL if is_special else gguf.TokenType.NORMAL)
    writer.add_tokenizer_model("bert")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_type_count(2)
    writer.add_bos_token_id(vocabulary["[CLS]"])
    writer.add_eos_token_id(vocabulary["[SEP]"])
    writer.add_sep_token_id(vocabulary["[SEP]"])
    writer.add_unk_token_id(vocabulary["[UNK]"])
    writer.add_pad_token_id(vocabulary["[PAD]"])
