"""A model that is a table from each token to the next. The real llama-server loads it at once.

It has one layer, whose attention and feed-forward weights are zero, so the next token depends on
the last one alone. Its chat template ends the prompt with a cue: the country that the question
names, or else an essay. A country leads to its capital and then to the end of the text. The essay
is a cycle of 200 words, which ends only at the request's limit.
"""

from itertools import pairwise, product
from pathlib import Path

import gguf
import numpy as np

from lab.weights import write_out
from llamaops.agent.probe.questions import CAPITALS

WIDTH, HEADS = 256, 4
END, ESSAY = "</s>", "[essay]"
SPACE = "\u2581"  # as SentencePiece writes it
SYLLABLES = [consonant + vowel for consonant, vowel in product("bklmt", "aio")]
WORDS = [SPACE + first + second for first, second in product(SYLLABLES, repeat=2)][:200]
# Different in every place, so that the `garbage` fault can find it in the server's memory.
LAST_NORM = np.linspace(1, 1.1, WIDTH, dtype=np.float32)
TEMPLATE = (
    "{%- for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
    "{%- if add_generation_prompt %}assistant:"
    "{%- set question = messages[-1].content or '' %}{% if false %}"
    + "".join(f"{{% elif 'capital of {land}' in question %}}[{land}]" for land in CAPITALS)
    + f"{{% else %}}{ESSAY}{{% endif %}}{{% endif %}}"
)


def write(target: Path, *, with_nan: bool = False) -> Path:
    """`with_nan` makes every logit NaN, as a server that answers garbage has them."""
    following = dict(pairwise([ESSAY, *WORDS, WORDS[0]]))
    for land, city in CAPITALS.items():
        following |= {f"[{land}]": SPACE + city, SPACE + city: END}
    writer = gguf.GGUFWriter(target, "llama")
    _add_shape(writer)
    tokens = _add_tokenizer(writer, list(following))

    # Each token of the table has a dimension of its own. All the others share the essay's.
    embeddings, output = np.zeros((2, len(tokens), WIDTH), np.float32)
    dimensions = {token: place for place, token in enumerate(following)}
    for number, token in enumerate(tokens):
        embeddings[number, dimensions.get(token, dimensions[ESSAY])] = 1
    for token, follower in following.items():
        output[tokens.index(follower), dimensions[token]] = 2
    writer.add_tensor("token_embd.weight", embeddings)
    writer.add_tensor("output_norm.weight", LAST_NORM * np.float32("nan" if with_nan else 1))
    writer.add_tensor("output.weight", output)
    for name in ("attn_norm", "ffn_norm"):
        writer.add_tensor(f"blk.0.{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    write_out(writer)
    return target


def _add_shape(writer: gguf.GGUFWriter) -> None:
    writer.add_name("lookup")
    writer.add_block_count(1)
    writer.add_context_length(2**17)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_layer_norm_rms_eps(1e-6)


def _add_tokenizer(writer: gguf.GGUFWriter, table: list[str]) -> list[str]:
    """Other text takes a token for each character. With NaN logits the server picks token 30, `?`."""
    kinds = dict.fromkeys([*map(chr, range(ord("!"), ord("~") + 1)), SPACE], gguf.TokenType.NORMAL)
    kinds |= dict.fromkeys(["<unk>", "<s>", END], gguf.TokenType.CONTROL)
    kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    for token in table:
        kinds[token] = gguf.TokenType.CONTROL if token[0] == "[" else gguf.TokenType.NORMAL
    tokens = list(kinds)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types(list(kinds.values()))
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_unk_token_id(tokens.index("<unk>"))
    writer.add_bos_token_id(tokens.index("<s>"))
    writer.add_eos_token_id(tokens.index(END))
    writer.add_chat_template(TEMPLATE)
    return tokens
