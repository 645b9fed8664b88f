"""Counting each of the clients' requests in a model's log once, and none of ours."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Failure
from ..probe import log as logs
from ..probe.instance import Instance
from ..probe.log import Ended, Finished, Log
from ..probe.questions import Answer
from ..probe.ready import Listens
from ..state import lock, models, store, usage
from ..system.reply import number
from . import counting
from .base import Server

FILE = "counted.json"
MORE_LINES = (4000, 40_000)  # to read, until they reach back to what has been counted
MAX_DRAFTED = 32  # tokens after the end of an answer, which the log counts with its prompt


@dataclass(frozen=True)
class OwnAnswer:
    prompt_tokens: int
    tokens: int

    def is_logged_as(self, finished: Finished) -> bool:
        """The log's length of a prompt is one short."""
        surplus = finished.prompt + 1 - self.prompt_tokens
        return finished.tokens == self.tokens and 0 <= surplus <= MAX_DRAFTED


@dataclass(frozen=True)
class Cursor:
    """How far the log of one start has been counted."""

    start: str
    task: int | None = None  # the last that ended
    refusals: int = 0  # after that task. They have no number.
    ours_until: int = -1  # the last task of a change, a benchmark or a check
    awaited: tuple[OwnAnswer, ...] = ()  # the log can lag behind a reply

    def is_in(self, log: Log) -> bool:
        return log.is_whole or (
            self.task is not None and any(it.task == self.task for it in log.ended)
        )

    def rest_of(self, log: Log) -> list[Ended]:
        tasks = [it.task for it in log.ended]
        first = tasks.index(self.task) + 1 if self.task is not None and self.task in tasks else 0
        return list(log.ended[first + self.refusals * self.is_in(log) :])

    def at_the_end_of(self, log: Log) -> "Cursor":
        cursor = self
        for ended in self.rest_of(log):
            if ended.task is None:
                cursor = replace(cursor, refusals=cursor.refusals + 1)
            else:
                cursor = replace(cursor, task=ended.task, refusals=0)
        return cursor


def count(
    model: Instance,
    log: Log,
    ours: Sequence[Answer] = (),
    caps: Mapping[int, int] | None = None,
    *,
    may_time: bool = False,
) -> None:
    """Add the requests that have ended since the last look to the usage. `ours` are a probe's."""
    if ours and model.found.kind != "chat":  # its texts cannot be told from a client's
        return skip(model)
    if not (store.RUNTIME / FILE).exists() and not models.having(FILE):
        return skip(model)  # nothing has followed this log, so its days and its senders are unknown
    with _cursor(model) as cursor:
        if not cursor:
            return None
        log = _back_to(cursor, model, log)
        new = [it for it in cursor.rest_of(log) if it.task is None or it.task > cursor.ours_until]
        own = [
            OwnAnswer(int(number(it.reply.get("usage", "prompt_tokens"))), it.tokens) for it in ours
        ]
        new, _ = _without(new, log, cursor.awaited)
        new, awaited = _without(new, log, [it for it in own if it.prompt_tokens])
        if new:
            usage.add(model.profile, counting.count(log, new, caps or {}, may_time=may_time))
        if (moved := replace(cursor.at_the_end_of(log), awaited=awaited)) != cursor:
            store.save(_file(model), moved)
    return None


def catch_up(server: Server) -> None:
    """Count every model's requests, before the log is lost or our own requests begin."""
    with suppress(Failure):
        for model in server.instances([Listens()]):
            count(model, model.read_log())


def skip(model: Instance) -> None:
    """Take all that the model has done since the last count as ours."""
    with _cursor(model) as cursor:
        if cursor:
            log = model.read_log()
            last = cursor.ours_until if log.last_task is None else log.last_task
            store.save(_file(model), replace(cursor.at_the_end_of(log), ours_until=last))


@contextmanager
def _cursor(model: Instance) -> Iterator[Cursor | None]:
    """Yield None if the model has no log."""
    if not model.container or not model.container.running:
        yield None
        return
    with lock.hold("usage", "the count of requests", wait=60):
        cursor, start = store.load(_file(model), Cursor), model.container.started_at
        yield cursor if cursor and cursor.start == start else Cursor(start)


def _file(model: Instance) -> Path:
    return store.RUNTIME / models.file(model.name, FILE)


def _back_to(cursor: Cursor, model: Instance, log: Log) -> Log:
    for lines in MORE_LINES:
        if model.container and log.ended and not cursor.is_in(log):
            log = logs.read(model.container.last_lines(lines))
    return log


def _without(
    ended: list[Ended], log: Log, own: Sequence[OwnAnswer]
) -> tuple[list[Ended], tuple[OwnAnswer, ...]]:
    """Take our own answers out. Also return those that were not found."""
    answers, missing = {it.task: it for it in log.answers}, []
    for ours in own:
        logged = (it for it in reversed(ended) if it.task in answers)
        if found := next((it for it in logged if ours.is_logged_as(answers[it.task or 0])), None):
            ended = [it for it in ended if it is not found]
        else:
            missing.append(ours)
    return ended, tuple(missing)
