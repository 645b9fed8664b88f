"""Headers in the shapes of published models, and repositories of their quants. No file is written."""

import math

from llamaops.agent.fit.offers import Offer, Quant
from llamaops.agent.gguf import Header, Tensor

BITS = {
    "IQ2_M": 2.7, "Q3_K_M": 3.95, "IQ4_XS": 4.4, "Q4_K_M": 4.9, "Q5_K_M": 5.7, "Q6_K": 6.57, "Q8_0": 8.5,
}  # fmt: skip
QWEN36 = {
    "block_count": 41,
    "nextn_predict_layers": 1,
    "full_attention_interval": 4,
    "context_length": 262144,
    "embedding_length": 2048,
    "attention.head_count": 16,
    "attention.head_count_kv": 2,
    "attention.key_length": 256,
    "attention.value_length": 256,
    "ssm.conv_kernel": 4,
    "ssm.inner_size": 4096,
    "ssm.state_size": 128,
    "ssm.group_count": 16,
}


class Shape:
    """`layer` has the weights of each kind of tensor in one layer."""

    def __init__(self, architecture, keys, vocabulary, layer, *, is_tied=False):
        self.keys = {f"{architecture}.{key}": value for key, value in keys.items()}
        self.keys |= {"general.architecture": architecture}
        self.keys |= {"tokenizer.ggml.tokens": range(vocabulary)}
        ends = ["token_embd"] if is_tied else ["token_embd", "output"]
        self.weights = dict.fromkeys(ends, vocabulary * keys["embedding_length"])
        for index in range(keys["block_count"]):
            self.weights |= {f"blk.{index}.{name}": count for name, count in layer.items()}

    def header(self, bits):
        """Of a mixture of experts, only the experts get so few bits."""
        others = max(bits, 8.5) if any("exps" in name for name in self.weights) else bits
        tensors = {
            f"{name}.weight": Tensor(
                (), math.ceil(count * (bits if "exps" in name else others) / 8)
            )
            for name, count in self.weights.items()
        }
        return Header(self.keys, tensors, is_whole=True)

    def offer(self, names=BITS, projector_mib=0):
        headers = {name: self.header(BITS[name]) for name in names}
        quants = [
            Quant(
                f"a/b:{name}", (f"b-{name}.gguf",), sum(it.size for it in header.tensors.values())
            )
            for name, header in headers.items()
        ]
        projector = Quant("hf:a/b/mmproj-F16.gguf", ("mmproj-F16.gguf",), projector_mib * 2**20)
        return Offer(quants, lambda it: headers[it.name], projector if projector_mib else None)


def dense(architecture, layers, width, hidden, heads, vocabulary, trained, **more):
    query_heads, kv_heads = heads
    keys = {"block_count": layers, "embedding_length": width, "context_length": trained}
    keys |= {"attention.head_count": query_heads, "attention.head_count_kv": kv_heads}
    keys |= {"attention.key_length": 128, "attention.value_length": 128}
    layer = {"attn_qkv": 2 * 128 * width * (query_heads + kv_heads), "ffn_up": 3 * width * hidden}
    return Shape(architecture, keys | more, vocabulary, layer, is_tied=architecture == "gemma3")


LLAMA_8B = dense("llama", 32, 4096, 14336, (32, 8), 128256, 131072)
GEMMA_27B = dense(
    "gemma3", 62, 5376, 21504, (32, 16), 262208, 131072, **{"attention.sliding_window": 1024}
)
# With 8.5 bits, what stays on the card is near the 1,921 MiB in a public log of this model.
QWEN36_35B = Shape(
    "qwen35moe", QWEN36, 248320, {"attn_qkv": 36_000_000, "ffn_up_exps": 256 * 3 * 512 * 2048}
)
