"""What llama-server's log says of its requests. Reading it neither queues nor wakes a model. Pure."""

import re
from dataclasses import dataclass, replace

_START = re.compile(r"listening on https?://")  # a restarted container keeps its earlier lines
_TASK = re.compile(r"\| task (\d+) \|")
_FAILURE = re.compile(r"task id = (\d+), error: (Compute error|Invalid input batch)")
_TIMING = re.compile(r"(?<!prompt )eval time = *(\d+\.\d+) ms / *(\d{1,9}) tokens")


@dataclass(frozen=True)
class Finished:
    task: int
    tokens: int
    speed: float
    truncated: bool = False  # it filled its slot


@dataclass(frozen=True)
class Log:
    last_step: str = ""  # the latest line on a request; the HTTP threads' lines prove no progress
    last_task: int | None = None
    answers: tuple[Finished, ...] = ()
    failed: tuple[int, ...] = ()  # tasks; a full context is no failure


def read(lines: tuple[str, ...]) -> Log:
    starts = [place for place, line in enumerate(lines) if _START.search(line)]
    lines = lines[max(starts, default=0) :]
    failed = tuple(int(failure[1]) for failure in map(_FAILURE.search, lines) if failure)
    last_step, tasks, answers = "", list[int](), dict[int, Finished]()
    for line in lines:
        if task := _TASK.search(line):
            last_step = line
            tasks.append(int(task[1]))
        if tasks and (timing := _TIMING.search(line)) and float(timing[1]):
            tokens = int(timing[2])
            answers[tasks[-1]] = Finished(tasks[-1], tokens, 1000 * tokens / float(timing[1]))
        if task and "truncated = 1" in line and tasks[-1] in answers:
            answers[tasks[-1]] = replace(answers[tasks[-1]], truncated=True)
    return Log(last_step, max(tasks, default=None), tuple(answers.values()), failed)
