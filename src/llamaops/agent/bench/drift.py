"""How far a model's probabilities have moved from one build to another.

Sound builds differ too, and a card's own noise is not known. So the figure is reported, and it
refuses nothing.
"""

import math
import statistics

from ..probe.api import QUICK_TIMEOUT, Api
from ..system.reply import items
from . import text

PREFIXES = 24
STEP = 4  # tokens by which each prefix is longer than the last
CANDIDATES = 20

Distribution = dict[int, float]  # the log-probability of each of the likeliest tokens


def sample(api: Api, timeout: float) -> list[Distribution]:
    """Ask for the next token after each prefix of one text. Return nothing if the server cannot say.

    Only a first token is used, since drafted ones have no real probabilities.
    """
    tokens = api.request("/tokenize", QUICK_TIMEOUT, {"content": text.filler(0, 1000)}).get(
        "tokens"
    )
    found = []
    for length in range(STEP, STEP * PREFIXES + 1, STEP) if isinstance(tokens, list) else ():
        body = {
            "prompt": tokens[:length],
            "n_predict": 1,
            "n_probs": CANDIDATES,
            "cache_prompt": False,
        }
        reply = api.request("/completion", timeout, body)
        if reply.trouble:
            return []
        listed = items(reply.get("completion_probabilities", 0, "top_logprobs"))
        found.append(
            {it.get("id", 0): it["logprob"] for it in listed if _is_log(it.get("logprob"))}
        )
    return found


def between(old: list[Distribution], new: list[Distribution]) -> float | None:
    """Return the mean KL divergence of `new` from `old`, or None if they cannot be compared."""
    each = [_divergence(one, other) for one, other in zip(old, new, strict=False) if one and other]
    return statistics.fmean(each) if each else None


def describe(profile: str, moved: float) -> str:
    return f"the probabilities of {profile} have moved by {moved:.4f} (mean KL divergence)"


def _divergence(old: Distribution, new: Distribution) -> float:
    """Compare the tokens that both have, and all the other tokens together as one more."""
    pairs = [(math.exp(old[token]), math.exp(new[token])) for token in old.keys() & new.keys()]
    pairs.append((1 - sum(p for p, _ in pairs), 1 - sum(q for _, q in pairs)))
    return max(sum(p * math.log(p / max(q, 1e-9)) for p, q in pairs if p > 1e-9), 0)


def _is_log(value: object) -> bool:
    return isinstance(value, int | float) and value <= 0
