"""Simulated models: a small GGUF file, with how the model behaves written at its end."""

import base64
import functools
import itertools
import json
import re
import tempfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from llamaops.agent.probe.questions import CAPITALS

MARK = b"\nbehaviour: "
ESSAY = [" the" if it % 4 == 1 else f" word{it}" + "\n" * (it % 60 == 59) for it in range(240)]
POOLING = {"embedding": 1, "rerank": 4}


@dataclass(frozen=True)
class Model:
    speed: float = 25  # tokens a second, for one answer alone
    prompt_speed: float = 400  # at the start of the context
    half_speed_depth: int = 8192  # a prompt is read half as fast at this depth
    load_seconds: float = 2
    weights_mib: int = 3000
    essay_tokens: int = 1500  # where an answer ends by itself
    is_hybrid: bool = False  # its cached prompt cannot be restored once its slot has been reused
    has_mtp: bool = False
    has_nan: bool = False
    thinks: bool = False  # whatever the request says
    can_think: bool = False  # unless the request says no
    thinking_tokens: int = 60
    calls_tools: bool = True
    longest_recall: int = 10**9  # tokens; from a longer prompt it recalls no code word
    longest_sound_prompt: int = 10**9  # tokens; to a longer one it answers beside the point
    kind: str = "chat"
    architecture: str = "llama"
    padding: int = 0  # bytes, to make its download longer

    def file(self):
        behaviour = MARK + json.dumps(asdict(self)).encode()
        header = _header(self.architecture, self.is_hybrid, self.has_mtp, self.kind)
        return header + bytes(self.padding) + behaviour

    @staticmethod
    def read(data):
        """None if the file is not whole."""
        _, mark, behaviour = data.rpartition(MARK)
        return Model(**json.loads(behaviour)) if mark and behaviour.endswith(b"}") else None

    def thoughts(self, question, *, is_asked):
        land = re.search(r"capital of (\w+)", question)
        count = self.thinking_tokens if self.thinks or (self.can_think and is_asked) else 0
        return itertools.islice(self.endless_thoughts(land[1] if land else "this"), count)

    def endless_thoughts(self, subject="this"):
        return ((f" {subject}{step}", True) for step in itertools.count())

    def answer(self, question, image=None, *, endless=False):
        """Each token, and whether it is reasoning."""
        land = re.search(r"capital of (\w+)", question)
        code_word = re.search(r"code word is (\w+)", question)
        if code_word and len(question) < 4 * self.longest_recall:
            yield code_word[1], False
        if image:
            tokens = [_colour_of(image)]
        elif "celsius" in question:
            tokens = ["It", " is ", re.findall(r"\d+", question)[0], " degrees."]
        elif land:
            tokens = re.findall(r" ?\w+|\.", f"The capital of {land[1]} is {CAPITALS[land[1]]}.")
        elif "single word OK" in question:
            tokens = ["OK"]
        else:
            tokens = itertools.islice(
                itertools.cycle(ESSAY), None if endless else self.essay_tokens
            )
        yield from ((token, False) for token in tokens)


def _colour_of(url):
    """Of the pixel in the middle of a PNG file that has one chunk of data and no filters."""
    rows = zlib.decompress(base64.b64decode(url.partition(",")[2]).partition(b"IDAT")[2])
    red, _, blue = rows[len(rows) // 2 + 673 : len(rows) // 2 + 676]
    return "Red." if red > blue else "Blue."


@functools.lru_cache(64)
def embed(text):
    """Texts are as close as the words that they share."""
    places = {zlib.crc32(word.encode()) % 384 for word in re.findall(r"\w{3,}", text.lower())}
    places -= {zlib.crc32(b"the") % 384}
    return [(place in places) / max(len(places), 1) ** 0.5 for place in range(384)]


@functools.lru_cache(64)
def tokenize(text):
    return tuple(re.findall(r"(?s).{1,4}", text))


@functools.cache
def _header(architecture, is_hybrid, has_mtp, kind):
    from tests import models

    keys = models.COMMON | {"block_count": 8} | ({"ssm.state_size": 128} if is_hybrid else {})
    keys |= {"nextn_predict_layers": 1} if has_mtp else {}
    keys |= {"pooling_type": POOLING[kind]} if kind in POOLING else {}
    with tempfile.TemporaryDirectory() as folder:
        return models.write(
            Path(folder, "model.gguf"), architecture, keys, models.ENDS
        ).read_bytes()
