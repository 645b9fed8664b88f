"""Listening to the answers that a server streams, and ending one that keeps a probe waiting.

The text is only judged. It is never stored, logged or sent.
"""

import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass

from ..stack.server import Container
from ..system import packets, sockets

LISTEN_SECONDS = 3
MIN_TOKENS = 6  # fewer say nothing about an answer
MIN_REPEATS = 3
MAX_SCRIPTS = 3  # of writing, in a few seconds of one answer
LONG_SECONDS = 10  # an idle connection that is kept alive has been closed by then
# The fields that hold a token in llama-server's own API, OpenAI's two, and Anthropic's.
_FIELDS = "content|reasoning_content|text|arguments|delta|thinking|partial_json"
_TOKEN = re.compile(rf'"(?:{_FIELDS})": ?("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True)
class Streams:
    """What a few seconds have shown. Each stream is known by its client's port."""

    sound: tuple[int, ...] = ()
    broken: tuple[int, ...] = ()
    unheard: tuple[int, ...] = ()  # long replies that have begun, but whose text was not seen


def listen(container: Container) -> Streams:
    port, network = container.inner_port, container.inner_network
    begun = [it for it in sockets.connections(port, network) if it.since_sent < it.since_received]
    sent = packets.sent_from(port, LISTEN_SECONDS, network) if begun else {}
    heard = {peer: tokens_in(data) for peer, data in sent.items() if b"data: " in data}
    long = (it.peer_port for it in begun if it.since_received >= LONG_SECONDS)
    return Streams(
        sound=tuple(peer for peer, tokens in heard.items() if not is_broken(tokens)),
        broken=tuple(peer for peer, tokens in heard.items() if is_broken(tokens)),
        unheard=tuple(peer for peer in long if peer not in heard),
    )


def end(container: Container, peer_port: int) -> None:
    sockets.close(container.inner_port, peer_port, container.inner_network)


def oldest_unstreamed(container: Container, older_than: float) -> int | None:
    """Return the client's port of the oldest request that has had no reply, for over so many seconds."""
    open_now = sockets.connections(container.inner_port, container.inner_network)
    silent = [it for it in open_now if it.since_sent >= it.since_received > older_than]
    return max(silent, key=lambda it: it.since_received).peer_port if silent else None


def tokens_in(data: bytes) -> list[str]:
    tokens = []
    for event in data.decode(errors="replace").split("data: ")[1:]:
        for quoted in _TOKEN.findall(event)[:1]:
            with suppress(ValueError):
                tokens.append(json.loads(quoted))
    return tokens


def is_broken(tokens: list[str]) -> bool:
    """Return whether tokens are nothing but one repeated piece, or a jumble of many scripts."""
    if len(tokens) < MIN_TOKENS:
        return False
    periods = range(1, min(len(tokens) // MIN_REPEATS, 100) + 1)
    if any(tokens[period:] == tokens[:-period] for period in periods):
        return True
    names = (unicodedata.name(it, "") for it in "".join(tokens) if it.isalpha())
    japanese = r"^(HIRAGANA|KATAKANA\S*|IDEOGRAPHIC)"
    scripts = {re.sub(japanese, "CJK", name).partition(" ")[0] for name in names}
    return len(scripts - {"GREEK", "MATHEMATICAL", "MODIFIER", "MICRO", ""}) > MAX_SCRIPTS
