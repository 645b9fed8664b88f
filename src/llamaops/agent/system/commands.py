"""Running the host's programs: with no shell, a clean environment, and a deadline."""

import os
import select
import shlex
import subprocess
from collections import deque
from collections.abc import Callable, Container, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import Exit, Failure, Problem
from ..progress import Reminder

# Nothing is inherited: in Compose, a variable of the calling shell would override the stack's .env.
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "LC_ALL": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}
TIMED_OUT, NOT_FOUND = 124, 127
SILENCE_TIMEOUT = 3600  # seconds; a pull says nothing while one layer downloads
ANY_STATUS = range(-64, 256)


@dataclass(frozen=True)
class CommandResult:
    status: int
    out: str
    err: str

    def tail(self, lines: int = 12) -> tuple[str, ...]:
        return tuple((self.out + self.err).strip().splitlines()[-lines:])


def run(
    *argv: str | Path,
    timeout: float = 60,
    accept: Container[int] = (0,),
    feed: str | None = None,
    env: Mapping[str, str] | None = None,
) -> CommandResult:
    """Run a program with no shell. Any status but those accepted is a Failure."""
    ran = execute(argv, {**ENVIRONMENT, **(env or {})}, feed, timeout)
    if ran.status not in accept:
        cause, hint = f"exited {ran.status}", "Fix what it reports, and run this again."
        raise Failure(
            Exit.CHECK_FAILED, Problem(shlex.join(map(str, argv)), cause, hint, ran.tail())
        )
    return ran


def execute(
    argv: Sequence[str | Path], env: Mapping[str, str], feed: str | None, timeout: float
) -> CommandResult:
    """Run a program to its end. One that cannot start or does not end gets a status too."""
    try:
        process = subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL if feed is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        try:
            output = process.communicate(feed, timeout)
        finally:
            process.kill()  # do not wait: a process that is stuck in the GPU driver never ends
    except FileNotFoundError:
        return CommandResult(NOT_FOUND, "", f"{argv[0]} is not installed")
    except OSError as error:
        return CommandResult(NOT_FOUND, "", f"{argv[0]} cannot be run: {error.strerror}")
    except subprocess.TimeoutExpired:
        return CommandResult(TIMED_OUT, "", f"it did not end within {timeout:.0f} s")
    return CommandResult(process.returncode, *output)


def stream(
    *argv: str | Path, quiet: float, env: Mapping[str, str] = ENVIRONMENT
) -> Generator[str | None, None, int]:
    """Yield a program's lines as they come, and None for each `quiet` seconds of silence.

    Returns its status. The program is killed when the caller stops listening.
    """
    reading, writing = os.pipe()
    process = subprocess.Popen(
        argv, env=env, stdin=subprocess.DEVNULL, stdout=writing, stderr=writing
    )
    os.close(writing)
    unfinished = b""
    try:
        while True:
            if not select.select([reading], [], [], quiet)[0]:
                yield None
            elif piece := os.read(reading, 2**16):
                *lines, unfinished = (unfinished + piece).split(b"\n")
                yield from (line.decode(errors="replace").rstrip() for line in lines)
            else:
                break
        if unfinished:
            yield unfinished.decode(errors="replace")
        return process.wait()
    finally:
        os.close(reading)
        process.kill()


def run_with_progress(
    status: str,
    *argv: str | Path,
    fraction_of: Callable[[str], float | None] = lambda _: None,
    env: Mapping[str, str] | None = None,
) -> CommandResult:
    """Run a long program, and report its latest line now and then. Only silence times it out.

    `fraction_of` is given each line, and returns how much is done if the line tells that.
    """
    output = stream(*argv, quiet=10, env={**ENVIRONMENT, **(env or {})})
    last = deque[str](maxlen=50)
    remind, silence, fraction = Reminder(status), 0, None
    while silence < SILENCE_TIMEOUT:
        try:
            line = next(output)
        except StopIteration as end:
            return CommandResult(end.value, "\n".join(last), "")
        silence = silence + 10 if line is None else 0
        if line:
            last.append(line)
            fraction = fraction_of(line) or fraction
        remind(last[-1][:120] if last else "no output yet", fraction)
    output.close()
    return CommandResult(
        TIMED_OUT, "\n".join(last), f"\nit printed nothing for {SILENCE_TIMEOUT} s"
    )


def is_installed(program: str) -> bool:
    return any(Path(folder, program).is_file() for folder in ENVIRONMENT["PATH"].split(":"))


def assignments(entries: Iterable[str]) -> dict[str, str]:
    """Parse entries of the form NAME=VALUE, as in an environment."""
    return dict(entry.partition("=")[::2] for entry in entries)
