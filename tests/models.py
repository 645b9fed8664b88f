"""Tiny GGUF files of zeros, written with the `gguf` package, which llama-server can load."""

import gguf
import numpy as np

WIDTH, HEADS, KV_HEADS, VOCABULARY = 64, 4, 2, 128
COMMON = {
    "context_length": 32768,
    "embedding_length": WIDTH,
    "feed_forward_length": WIDTH,
    "attention.head_count": HEADS,
    "attention.head_count_kv": KV_HEADS,
    "attention.key_length": 64,
    "attention.value_length": 64,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "vocab_size": VOCABULARY,
}
ENDS = {"token_embd.weight": (VOCABULARY, WIDTH), "output_norm.weight": (WIDTH,)}


def write(path, architecture, keys, tensors=None, *, header_only=False, tokens=()):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
        add[type(value)](f"{architecture}.{key}", value)
    writer.add_tokenizer_model("no_vocab")
    if tokens:
        writer.add_token_list(tokens)
    for name, shape in (tensors or {}).items():
        if header_only:
            writer.add_tensor_info(name, shape, np.dtype("float32"), 4 * int(np.prod(shape)))
        else:
            writer.add_tensor(name, np.zeros(shape, "float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file() if header_only else writer.write_tensors_to_file()
    writer.close()
    return path


def gemma3(path):
    keys = {"block_count": 7, "attention.sliding_window": 512}
    blocks = [_attention(64) | _dense("ffn_norm", "post_ffw_norm")] * 7
    return write(path, "gemma3", COMMON | keys, ENDS | _numbered(blocks))


def gemma4(path):
    """Its windowed layers have narrower heads, and its last two use earlier layers' caches."""
    windowed = [True, True, True, False, True, False]
    keys = {
        "block_count": 6,
        "attention.sliding_window": 512,
        "attention.sliding_window_pattern": windowed,
        "attention.shared_kv_layers": 2,
        "attention.key_length_swa": 32,
        "attention.value_length_swa": 32,
        "embedding_length_per_layer_input": 0,
    }
    blocks = [_attention(32 if it else 64) | _dense("ffn_norm", "post_ffw_norm") for it in windowed]
    ends = ENDS | {"rope_freqs.weight": (32,)}
    return write(path, "gemma4", COMMON | keys, ends | _numbered(blocks))


def qwen35(path):
    """Three recurrent layers to each full one, and an MTP layer."""
    keys = {
        "block_count": 9,
        "nextn_predict_layers": 1,
        "full_attention_interval": 4,
        "rope.dimension_sections": [8, 8, 16, 0],
        "ssm.conv_kernel": 4,
        "ssm.inner_size": 512,
        "ssm.state_size": 128,
        "ssm.time_step_rank": 4,
        "ssm.group_count": 2,
    }
    recurrent = _dense() | {
        "attn_qkv.weight": (1024, WIDTH),
        "attn_gate.weight": (512, WIDTH),
        "ssm_conv1d.weight": (1024, 4),
        "ssm_dt.bias": (4,),
        "ssm_a": (4,),
        "ssm_beta.weight": (4, WIDTH),
        "ssm_alpha.weight": (4, WIDTH),
        "ssm_norm.weight": (128,),
        "ssm_out.weight": (WIDTH, 512),
    }
    full = _attention(64) | _dense() | {"attn_q.weight": (2 * HEADS * 64, WIDTH)}
    mtp = full | {
        "nextn.eh_proj.weight": (WIDTH, 2 * WIDTH),
        "nextn.enorm.weight": (WIDTH,),
        "nextn.hnorm.weight": (WIDTH,),
    }
    blocks = [*[recurrent, recurrent, recurrent, full] * 2, mtp]
    return write(path, "qwen35", COMMON | keys, ENDS | _numbered(blocks))


def _attention(head):
    return {
        "attn_q.weight": (HEADS * head, WIDTH),
        "attn_k.weight": (KV_HEADS * head, WIDTH),
        "attn_v.weight": (KV_HEADS * head, WIDTH),
        "attn_output.weight": (WIDTH, HEADS * head),
        "attn_q_norm.weight": (head,),
        "attn_k_norm.weight": (head,),
    }


def _dense(*norms):
    tensors = {f"{name}.weight": (WIDTH,) for name in ("attn_norm", "post_attention_norm", *norms)}
    return tensors | {f"ffn_{name}.weight": (WIDTH, WIDTH) for name in ("gate", "up", "down")}


def _numbered(blocks):
    return {
        f"blk.{index}.{name}": shape
        for index, block in enumerate(blocks)
        for name, shape in block.items()
    }
