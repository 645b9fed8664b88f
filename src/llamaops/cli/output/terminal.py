"""The operator's terminal: lines, errors, questions, and the JSON object."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from llamaops.agent import wire
from llamaops.agent.errors import Exit, Failure, refusal
from llamaops.agent.progress import PROGRESS, Event
from llamaops.cli.output import screen
from llamaops.operations import threads

T = TypeVar("T")
COLOURS = {
    "green": "ok verified serving restored rebooted fits best passed passes",
    "yellow": "changed created new pending note kept advice reboot tight warning lost",
    "red": "broken garbage wedged slow down gpu-lost cpu-fallback failed",
    "dim": "skipped",
}
STYLES = {status: colour for colour, listed in COLOURS.items() for status in listed.split()}
STYLES["too big"] = "red"
SETTINGS = ("/.env", "/node.json")  # the differences in these files are shown even in a summary
DIFF_STYLES = {"+ ": "green", "- ": "red"}
_has_agreed = ContextVar("has_agreed", default=False)  # to all that this thread's node needs


@dataclass(frozen=True)
class Result:
    fields: dict[str, Any] = field(default_factory=dict)  # for --json
    code: Exit = Exit.OK
    summary: str = ""  # the closing line, or the node's entry in a fleet's closing table
    columns: dict[str, str] = field(default_factory=dict)  # more for that table

    def document(self) -> dict[str, Any]:
        return {"ok": self.code == Exit.OK, **self.fields}


class Terminal:
    def __init__(
        self,
        *,
        json: bool = False,
        markdown: bool = False,
        yes: bool = False,
        verbose: bool = False,
    ) -> None:
        self._json, self._markdown, self._yes, self.verbose = json, markdown, yes, verbose
        self.summarised: set[str] = set()  # hosts with too many changes to print each one
        self._out = sys.stderr if json or markdown else sys.stdout
        self._started = time.monotonic()
        self._passwords: dict[str, str] = {}
        self._agreed: set[tuple[str, str]] = set()
        self.name_width, self.has_several = 0, False

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def line(self, text: str = "") -> None:
        screen.write(self._out, (text, ""))

    def heading(self, host: str) -> None:
        """Print a host's name above output that does not have it on each line, if there are several hosts."""
        if self.has_several:
            screen.write(self._out, (f"{host}:", "bold"))

    def tell(self, host: str, event: Event) -> None:
        """Print an event of a host."""
        name, status = f"{host:<{self.name_width}}  ", f"{event.status:<8} "
        if event.fraction is not None and screen.is_styled(self._out):
            return screen.show_progress(self._out, name, event.fraction, event.text)
        if event.status == "log":
            return self.line(event.text)
        if event.status in ("", PROGRESS) or self._is_hidden(host, event):
            return None
        with screen.held():
            style = STYLES.get(event.status, "cyan")
            screen.write_words(self._out, (name, "bold"), (status, style), (event.text, ""))
            for detail in event.details:
                screen.write(
                    self._out, (" " * (len(name) + 9) + detail, DIFF_STYLES.get(detail[:2], ""))
                )
        return None

    def message(self, host: str, status: str, text: str) -> Result:
        """Print one line that is the whole result of a task."""
        self.tell(host, Event(status, text))
        return Result({"message": text})

    def _is_hidden(self, host: str, event: Event) -> bool:
        has_diff = any(line[:2] in DIFF_STYLES for line in event.details)
        is_detail = event.status == "changed" and not (has_diff and event.text.endswith(SETTINGS))
        is_summarised = is_detail and host in self.summarised
        return not self.verbose and (event.status == "created" or is_summarised)

    def table_of(self, rows: list[dict[str, str]]) -> None:
        """Print rows as a table. A column that is empty in every row is left out."""
        names = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
        if headers := [name for name in names if any(row.get(name) for row in rows)]:
            self.table(headers, [[row.get(name, "") for name in headers] for row in rows])

    def table(self, headers: list[str], rows: list[list[str]]) -> None:
        if self._markdown:
            for row in (headers, ["---"] * len(headers), *rows):
                cells = (re.sub(r"[\\|<*`]", r"\\\g<0>", " ".join(cell.split())) for cell in row)
                screen.write(sys.stdout, (f"| {' | '.join(cells)} |", ""))
            screen.write(sys.stdout)
            return
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False)
        columns = (" ".join(cells).split() for cells in zip(headers, *rows, strict=True))
        longest_words = [max(map(len, words), default=0) for words in columns]
        for header, least in zip(headers, longest_words, strict=True):
            table.add_column(Text(screen.printable(header)), overflow="fold", min_width=least)
        for row in rows:
            table.add_row(*(Text(screen.printable(cell)) for cell in row))
        width = max(screen.width_of(self._out) or 1000, sum(longest_words) + 2 * len(headers))
        lines = screen.rendered(self._out, table, width=width).splitlines()
        screen.emit(self._out, "".join(f"{line.rstrip()}\n" for line in lines))

    def failed(self, failure: Failure, fields: dict[str, Any] | None = None) -> Result:
        with screen.held():
            for problem in failure.problems:
                screen.write_words(sys.stderr, ("error: ", "bold red"), (str(problem), ""))
                for detail in problem.details:
                    screen.write(sys.stderr, (f"    {detail}", DIFF_STYLES.get(detail[:2], "dim")))
                screen.write_words(sys.stderr, ("  ", ""), (problem.hint, ""))
        errors = {"errors": wire.encode(failure.problems)}
        return Result((fields or {}) | errors, failure.code, str(failure.problems[0]))

    def finish(self, result: Result) -> None:
        screen.emit(self._out, "")  # this clears a progress bar
        if self._json:
            print(json.dumps(result.document(), indent=2), flush=True)
        if result.code != Exit.OK:
            sys.exit(result.code.value)

    def require_consent(self, host: str, action: str) -> None:
        if self._yes or _has_agreed.get() or (host, action) in self._agreed:
            return
        if not _is_interactive():
            cause = f"this would {action}, and there is no terminal to ask at"
            raise refusal(host, cause, "Pass --yes, or run it at a terminal.")
        prefix = f"{host}: " if self.has_several else ""
        if not self.trust(f"{prefix}This will {action}. Go on?"):
            raise refusal(host, f"you did not agree to {action}", "Nothing was changed.")
        self._agreed.add((host, action))

    @contextmanager
    def agreed_to(self, host: str, actions: Sequence[str], harmless: str) -> Iterator[None]:
        if actions or (harmless and _is_interactive()):
            *others, last = filter(None, (*actions, harmless))
            self.require_consent(host, "; ".join([*others, f"and {last}"]) if others else last)
        before = _has_agreed.set(bool(actions) or _has_agreed.get())
        try:
            yield
        finally:
            _has_agreed.reset(before)

    def trust(self, question: str) -> bool:
        return bool(self._prompt(lambda click: click.confirm(question, err=True)))

    def ask(self, question: str, default: str = "") -> str:
        if not _is_interactive():
            return default
        answer = self._prompt(
            lambda click: click.prompt(question, default, show_default=bool(default), err=True)
        )
        if answer is None:
            raise refusal("", "no answer was given", "Nothing was changed.")
        return str(answer).strip()

    def password(self, prompt: str) -> str | None:
        """Ask for a password once, however many connections need it."""

        def ask(click: Any) -> str:
            if prompt not in self._passwords:
                self._passwords[prompt] = click.prompt(prompt, hide_input=True, err=True)
            return self._passwords[prompt]

        return self._prompt(ask)

    def _prompt(self, ask: Callable[[Any], T]) -> T | None:
        """Run a prompt, and return None if nobody answers.

        With several nodes, Ctrl-C ends the whole command.
        """
        import click

        def attempt() -> T | None:
            try:
                with screen.turn:
                    return ask(click)
            except click.Abort:
                if self.has_several:
                    raise KeyboardInterrupt from None
                return None

        return threads.on_main(attempt) if _is_interactive() else None


def local_time(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def _is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()
