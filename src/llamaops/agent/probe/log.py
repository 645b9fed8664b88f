"""Parsing llama-server's log for its requests. Reading a log does not queue or wake a model. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

_START = re.compile(r"listening on https?://")  # a restarted container keeps its earlier lines
_TASK = re.compile(r"\| task (\d+) \|")
_FAILURE = re.compile(r"task id = (\d+), error: (Compute error|Invalid input batch)")
_ERROR = re.compile(r"task id = (\d+), error: ")
_CANCEL = re.compile(r"cancel task, id_task = (\d+)")
_HELD = re.compile(r"stop processing: n_(?:tokens|past) = (\d{1,9})")
_END = re.compile(rf"{_TASK.pattern} {_HELD.pattern}")
_REFUSAL = re.compile(r"srv +\S+: got exception: ")  # a slot's exception is logged as an error too
_EXCEPTION = re.compile(r'got exception: \{"error": ?\{"code": ?500')
_READ = re.compile(r"prompt processing\b.*?n_(?:tokens|past) = +(\d{1,9})")
_PROMPT_TIMING = re.compile(r"prompt eval time = *(\d+\.\d+) ms / *(\d{1,9}) tokens")
_SIMILARITY = re.compile(
    r"selected slot by LCP similarity, (?:f_)?sim_best = (\d\.\d+).*f_keep = (\d\.\d+)"
)
# The server could not parse its own model's answer. No request is wrong in this way.
_UNDELIVERED = re.compile(
    r'got exception: .{0,40}"(Failed to parse input|The model produced output|Invalid diff)'
    r"|: unparsed \S+ output:"  # newer builds log this, also for a stream
)
_TIMING = re.compile(r"(?<!prompt )eval time = *(\d+\.\d+) ms / *(\d{1,9}) tokens")
EMPTY_TOKENS = 2  # at most one token, and the one that ends the answer


@dataclass(frozen=True)
class Ended:
    """A request that is over, with or without an answer."""

    task: int | None  # None if it was refused before it got a number
    held: int = 0  # the tokens in its slot at the end
    is_error: bool = False


@dataclass(frozen=True)
class Finished:
    task: int
    tokens: int
    speed: float
    truncated: bool = False  # it filled its slot
    prompt: int = 0  # roughly its prompt's tokens, and equal for equal prompts
    read: int = 0  # the prompt's tokens that were not cached
    read_speed: float = 0
    seen: float = 0  # the share of its prompt that its slot held already
    kept: float = 0  # the share of what its slot held that its prompt begins with
    was_alone: bool = False  # no other request ran beside it
    is_undelivered: bool = False  # its client got an error instead


@dataclass(frozen=True)
class Log:
    last_step: str = ""  # the latest line on a request; the HTTP threads' lines prove no progress
    last_task: int | None = None
    answers: tuple[Finished, ...] = ()
    failed: tuple[int, ...] = ()  # tasks; a full context is no failure
    cancelled: tuple[int, ...] = ()  # tasks whose client hung up
    errors_in_a_row: int = 0  # replies with status 500, since the last answer
    running: int | None = None  # the tokens read so far of a request that has not ended
    ended: tuple[Ended, ...] = ()  # in the order of their ends
    is_whole: bool = False  # it begins at the server's start

    def after(self, task: int) -> "Log":
        """Return only what the log says about tasks after this one."""
        return replace(
            self,
            answers=tuple(answer for answer in self.answers if answer.task > task),
            failed=tuple(it for it in self.failed if it > task),
            cancelled=tuple(it for it in self.cancelled if it > task),
        )


def read(lines: tuple[str, ...]) -> Log:
    starts = [place for place, line in enumerate(lines) if _START.search(line)]
    lines = lines[max(starts, default=0) :]
    failed = tuple(int(failure[1]) for failure in map(_FAILURE.search, lines) if failure)
    steps = [(line, int(task[1])) for line in lines if (task := _TASK.search(line))]
    last_step = steps[-1][0] if steps else ""
    last_task = max((task for _, task in steps), default=None)
    cancelled = tuple(int(cancel[1]) for cancel in map(_CANCEL.search, lines) if cancel)
    return Log(
        last_step,
        last_task,
        _finished(lines),
        failed,
        cancelled,
        _errors(lines),
        _running(lines),
        tuple(_ended(lines)),
        is_whole=bool(starts),
    )


def _ended(lines: tuple[str, ...]) -> Iterator[Ended]:
    with_errors: set[int] = set()
    for line in lines:
        if (error := _ERROR.search(line)) and int(error[1]) not in with_errors:
            with_errors.add(int(error[1]))
            yield Ended(int(error[1]), is_error=True)
        elif _REFUSAL.search(line) and not _UNDELIVERED.search(line):
            yield Ended(None, is_error=True)
        elif (end := _END.search(line)) and int(end[1]) not in with_errors:
            yield Ended(int(end[1]), int(end[2]))


def _finished(lines: tuple[str, ...]) -> tuple[Finished, ...]:
    """Collect each answer's figures. Older builds put its timings on the lines after its number."""
    requests: dict[int, Finished] = {}
    answered: list[int] = []
    task, seen, kept = None, 0.0, 0.0
    for line in lines:
        if chosen := _SIMILARITY.search(line):  # this comes before the request has a number
            seen, kept = float(chosen[1]), float(chosen[2])
        if named := _TASK.search(line):
            task = int(named[1])
        if task is None:
            continue
        request = requests.get(task) or Finished(task, 0, 0)
        if named and "processing task" in line:
            request, seen, kept = replace(request, seen=seen, kept=kept), 0, 0
        requests[task] = _with_line(request, line)
        if _TIMING.search(line):
            answered.append(task)
        if answered and _UNDELIVERED.search(line):
            requests[answered[-1]] = replace(requests[answered[-1]], is_undelivered=True)
    alone = _ran_alone(lines)
    return tuple(replace(requests[it], was_alone=it in alone) for it in dict.fromkeys(answered))


def _ran_alone(lines: tuple[str, ...]) -> set[int]:
    """Return the tasks whose start the log shows, and beside which it shows no other."""
    alone: set[int] = set()
    running: set[int] = set()
    for line in lines:
        if named := _TASK.search(line):
            running.add(task := int(named[1]))
            if "processing task" in line:
                alone.add(task)
            if len(running) > 1:
                alone -= running
            if _HELD.search(line):
                running.discard(task)
    return alone


def _with_line(request: Finished, line: str) -> Finished:
    if timing := _PROMPT_TIMING.search(line):
        return replace(request, read=int(timing[2]), read_speed=_speed(timing))
    if timing := _TIMING.search(line):
        return replace(request, tokens=int(timing[2]), speed=_speed(timing))
    if held := _HELD.search(line):
        prompt = int(held[1]) - request.tokens
        return replace(request, truncated="truncated = 1" in line, prompt=prompt)
    return request


def _speed(timing: re.Match[str]) -> float:
    seconds = float(timing[1]) / 1000  # one token takes no time
    return int(timing[2]) / seconds if seconds else 0


def _errors(lines: tuple[str, ...]) -> int:
    since_an_answer = takewhile(lambda line: not _TIMING.search(line), reversed(lines))
    return sum(bool(_EXCEPTION.search(line) or _FAILURE.search(line)) for line in since_an_answer)


def _running(lines: tuple[str, ...]) -> int | None:
    for line in reversed(lines):
        if _HELD.search(line):
            return None
        if read := _READ.search(line):
            return int(read[1])
        if "processing task" in line:
            return 0
    return None
