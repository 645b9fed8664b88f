"""Parsing llama-server's log for its requests. Reading a log does not queue or wake a model. Pure."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

_START = re.compile(r"listening on https?://")  # a restarted container keeps its earlier lines
_TASK = re.compile(r"\| task (\d+) \|")
_FAILURE = re.compile(r"task id = (\d+), error: (Compute error|Invalid input batch)")
_CANCEL = re.compile(r"cancel task, id_task = (\d+)")
_HELD = re.compile(r"stop processing: n_(?:tokens|past) = (\d{1,9})")
_EXCEPTION = re.compile(r'got exception: \{"error": ?\{"code": ?500')
_READ = re.compile(r"prompt processing\b.*?n_(?:tokens|past) = +(\d{1,9})")
_TIMING = re.compile(r"(?<!prompt )eval time = *(\d+\.\d+) ms / *(\d{1,9}) tokens")


@dataclass(frozen=True)
class Finished:
    task: int
    tokens: int
    speed: float
    truncated: bool = False  # it filled its slot
    prompt: int = 0  # roughly its prompt's tokens, and equal for equal prompts


@dataclass(frozen=True)
class Log:
    last_step: str = ""  # the latest line on a request; the HTTP threads' lines prove no progress
    last_task: int | None = None
    answers: tuple[Finished, ...] = ()
    failed: tuple[int, ...] = ()  # tasks; a full context is no failure
    cancelled: tuple[int, ...] = ()  # tasks whose client hung up
    errors_in_a_row: int = 0  # replies with status 500, since the last answer
    running: int | None = None  # the tokens read so far of a request that has not ended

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
    last_step, tasks, answers = "", list[int](), dict[int, Finished]()
    for line in lines:
        if task := _TASK.search(line):
            last_step = line
            tasks.append(int(task[1]))
        if tasks and (timing := _TIMING.search(line)):
            tokens, seconds = int(timing[2]), float(timing[1]) / 1000  # one token takes no time
            answers[tasks[-1]] = Finished(tasks[-1], tokens, tokens / seconds if seconds else 0)
        if task and (held := _HELD.search(line)) and (answer := answers.get(tasks[-1])):
            prompt = int(held[1]) - answer.tokens
            answers[answer.task] = replace(answer, truncated="truncated = 1" in line, prompt=prompt)
    cancelled = tuple(int(cancel[1]) for cancel in map(_CANCEL.search, lines) if cancel)
    last_task = max(tasks, default=None)
    finished = tuple(answers.values())
    return Log(last_step, last_task, finished, failed, cancelled, _errors(lines), _running(lines))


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
