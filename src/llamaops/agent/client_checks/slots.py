"""The checks of what a server keeps in its slots: `cache` and `slots`."""

from itertools import cycle, islice

from ..bench.text import filler
from ..probe.checks import CHAT_TOKENS, DEFAULT_UBATCH
from ..probe.questions import CAPITALS
from ..system.reply import excerpt
from .client import ANSWER_TOKENS, CHARACTERS_PER_TOKEN, Client, user
from .outcomes import Failed, Skipped
from .replies import Message

FIRST_TURN = 400  # tokens
MIN_REUSED = 0.25  # of the first turn
AT_ONCE = 4
ROUNDS = 7  # so many requests find a fault that hits one in ten, 19 times in 20
BRIEF_ANSWER = 12  # tokens


def cache(client: Client) -> str:
    """A hybrid or sliding-window model reuses only up to a checkpoint, so it may need a longer turn."""
    container = client.probe.instance.container
    ubatch = (container and container.number("-ub", "--ubatch-size")) or DEFAULT_UBATCH
    room = (client.probe.evidence.context or 2**20) - 2 * CHAT_TOKENS
    before = client.probe.queue.read_workload()
    for tokens in (FIRST_TURN, 2 * ubatch + FIRST_TURN):
        if tokens > room:
            raise Skipped("the context is too small for the request")
        first, reused = _two_turns(client, tokens)
        if reused >= MIN_REUSED * first:
            return f"the second turn reuses {reused} of {first} tokens"
    if any(it and it.requests for it in (before, client.probe.queue.read_workload())):
        raise Skipped("other clients used the server meanwhile")
    raise Failed(f"the second turn reuses {reused} of {first} tokens, so each turn is read again")


def _two_turns(client: Client, tokens: int) -> tuple[int, int]:
    """Return the tokens of a first turn, and how many of them the second turn reused."""
    story = filler(tokens + client.attempt, tokens * CHARACTERS_PER_TOKEN)
    turns = [user(f"{story}\n\nWho is named first in this story?")]
    first = client.send(client.body(turns, BRIEF_ANSWER))
    turns += [{"role": "assistant", "content": first.content or "Someone."}, user(client.question)]
    second = client.send(client.body(turns, BRIEF_ANSWER))
    if not (second.content + second.reasoning).strip() and not second.is_cut_off:
        raise Failed("the answer of the second turn is empty")
    if second.cached_tokens is None or not first.prompt_tokens:
        raise Skipped("the server does not say what it reuses")
    return first.prompt_tokens, min(second.cached_tokens, first.prompt_tokens)


def overlapping(client: Client) -> str:
    rounds = ROUNDS if client.probe.evidence.slots > 1 else 1
    tokens = ANSWER_TOKENS // 2 if client.always_thinks else BRIEF_ANSWER
    countries, recognised = cycle(sorted(CAPITALS, reverse=bool(client.attempt))), 0
    for _ in range(rounds):
        asked = list(islice(countries, AT_ONCE))
        bodies = [client.body([user(f"What is the capital of {it}?")], tokens) for it in asked]
        for country, message in zip(asked, client.send_together(bodies), strict=True):
            said = (message.reasoning + message.content).strip()
            is_empty = not said and not message.is_cut_off
            if is_empty or (len(said) >= BRIEF_ANSWER and len(set(said)) <= 2):
                raise Failed(f"beside other requests, it answers {excerpt(said)}")
            named = [it for it in asked if _is_about(it, message)]
            if named and country not in named:
                raise Failed(f"the question on {country} got the answer for {named[0]}")
            recognised += bool(named)
    if not recognised:
        raise Skipped("no answer came to the point")
    return f"{rounds * AT_ONCE} overlapping requests keep their own answers"


def _is_about(country: str, message: Message) -> bool:
    said = message.reasoning + message.content
    return country in said or CAPITALS[country] in said
