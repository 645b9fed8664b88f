"""The check `vectors`: it takes a sample of an embedding model's vectors, to compare releases by."""

import math

from ..probe.questions import PREAMBLE
from ..probe.retrieval import PATHS
from ..state.checks import CheckResult
from ..system.reply import excerpt, items
from .client import Client
from .outcomes import Failed

TEXTS = ("A spider has eight legs.", PREAMBLE[:300])
SAMPLED = 128  # dimensions of each vector, at most


def sample(client: Client) -> CheckResult:
    (reply,) = client.post(PATHS["embedding"], [{"input": TEXTS}])
    vectors = [row.get("embedding") for row in items(reply.get("data"))]
    sound = [it for it in vectors if isinstance(it, list) and all(map(_is_number, it))]
    numbers = [
        float(f"{it:.4g}") for each in sound for it in each[:: math.ceil(len(each) / SAMPLED) or 1]
    ]
    if len(sound) != len(TEXTS) or not any(numbers):
        raise Failed(f"the reply has no vector for each text: {excerpt(reply.text)}")
    size = len(sound[0])
    return CheckResult(
        "vectors", "passed", f"it gives vectors of {size} dimensions", vectors=(size, *numbers)
    )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e100
