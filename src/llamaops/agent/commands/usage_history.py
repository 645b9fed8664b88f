"""The node's side of `history --usage`."""

from dataclasses import dataclass

from ..servers import request_log
from ..servers.deployed import DeployedServer
from ..state import lock, releases, settings, usage


@dataclass(frozen=True)
class Row:
    day: str  # in UTC
    model: str
    requests: int
    prompt_tokens: int
    completion_tokens: int
    errors: int
    cancelled: int
    deepest: int  # tokens


def read(days: int) -> list[Row]:
    node = settings.installed()
    if releases.current() and not lock.holder("server"):  # its holder's requests are not clients'
        request_log.catch_up(DeployedServer(node))
    found = usage.of_last(days)
    return [
        _row(day, model, usage.total(it for it in found if (it.day, it.model) == (day, model)))
        for day, model in sorted({(it.day, it.model) for it in found})
    ]


def _row(day: str, model: str, counts: usage.Counts) -> Row:
    return Row(
        day,
        model,
        requests=counts.requests + counts.refused + counts.cancelled,
        prompt_tokens=counts.prompt_tokens,
        completion_tokens=counts.tokens,
        errors=counts.errors + counts.refused,
        cancelled=counts.cancelled,
        deepest=counts.deepest,
    )
