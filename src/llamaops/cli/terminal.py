"""The operator's terminal: lines, errors, questions, and the JSON object."""

import json
import os
import re
import sys
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TextIO

from llamaops.agent import wire
from llamaops.agent.errors import Exit, Failure, refusal
from llamaops.agent.progress import Event

STYLES = {
    **dict.fromkeys(("ok", "verified", "restored", "rebooted", "fits", "best"), "green"),
    **dict.fromkeys(("changed", "pending", "note", "kept", "advice", "reboot"), "yellow"),
    **dict.fromkeys(
        (
            "broken",
            "garbage",
            "wedged",
            "slow",
            "down",
            "gpu-lost",
            "cpu-fallback",
            "failed",
            "too big",
        ),
        "red",
    ),
    "skipped": "dim",
}
DIFF_STYLES = {"+ ": "green", "- ": "red"}


@dataclass(frozen=True)
class Result:
    fields: dict[str, Any] = field(default_factory=dict)  # for --json
    code: Exit = Exit.OK

    def document(self) -> dict[str, Any]:
        return {"ok": self.code == Exit.OK, **self.fields}


class Terminal:
    def __init__(self, *, json: bool = False, markdown: bool = False, yes: bool = False) -> None:
        self._json, self._markdown, self._yes = json, markdown, yes
        self._out = sys.stderr if json or markdown else sys.stdout
        self._started = time.monotonic()
        self.name_width = 0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def line(self, text: str = "") -> None:
        _write(self._out, (text, ""))

    def tell(self, host: str, event: Event) -> None:
        if event.status in ("", "log"):  # a bare sign of life, or a line of the server's own
            if event.status:
                self.line(event.text)
            return
        name, status = f"{host:<{self.name_width}}  ", f"{event.status:<8} "
        _write(
            self._out, (name, "bold"), (status, STYLES.get(event.status, "cyan")), (event.text, "")
        )
        for detail in event.details:
            _write(self._out, (" " * (len(name) + 9) + detail, DIFF_STYLES.get(detail[:2], "")))

    def table_of(self, rows: list[dict[str, str]]) -> None:
        """A column that is empty in every row is left out."""
        if headers := [name for name in next(iter(rows), ()) if any(row[name] for row in rows)]:
            self.table(headers, [[row[name] for name in headers] for row in rows])

    def table(self, headers: list[str], rows: list[list[str]]) -> None:
        if self._markdown:
            for row in (headers, ["---"] * len(headers), *rows):
                cells = (re.sub(r"[\\|<*`]", r"\\\g<0>", " ".join(cell.split())) for cell in row)
                _write(sys.stdout, (f"| {' | '.join(cells)} |", ""))
            _write(sys.stdout)
            return
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False)
        for header in headers:
            table.add_column(Text(_printable(header)), overflow="fold")
        for row in rows:
            table.add_row(*(Text(_printable(cell)) for cell in row))
        Console(file=self._out, width=None if self._out.isatty() else 1000).print(table)

    def failed(self, failure: Failure, fields: dict[str, Any] | None = None) -> Result:
        for problem in failure.problems:
            _write(sys.stderr, ("error: ", "bold red"), (str(problem), ""))
            for detail in problem.details:
                _write(sys.stderr, (f"    {detail}", DIFF_STYLES.get(detail[:2], "dim")))
            _write(sys.stderr, (f"  {problem.hint}", ""))
        return Result({**(fields or {}), "errors": wire.encode(failure.problems)}, failure.code)

    def finish(self, result: Result) -> None:
        if self._json:
            print(json.dumps(result.document(), indent=2))
        if result.code != Exit.OK:
            sys.exit(result.code.value)

    def require_consent(self, host: str, action: str) -> None:
        if self._yes:
            return
        if not _attended():
            raise refusal(
                host,
                f"this would {action}, and nobody is here to agree",
                "Pass --yes, or run it at a terminal.",
            )
        if not self.trust(f"This will {action}. Go on?"):
            raise refusal(host, f"you did not agree to {action}", "Nothing was changed.")

    def trust(self, question: str) -> bool:
        import click

        try:
            return _attended() and click.confirm(question, err=True)
        except click.Abort:
            return False

    def ask(self, question: str, default: str = "") -> str:
        import click

        if not _attended():
            return default
        try:
            return str(
                click.prompt(question, default, show_default=bool(default), err=True)
            ).strip()
        except click.Abort:
            raise refusal("", "no answer was given", "Nothing was changed.") from None

    def password(self, prompt: str) -> str | None:
        import click

        try:
            return click.prompt(prompt, hide_input=True, err=True) if _attended() else None
        except click.Abort:
            return None


def local_time(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def _attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _write(stream: TextIO, *pieces: tuple[str, str]) -> None:
    """One line of (text, style) pieces; plain when piped or under NO_COLOR."""
    if not stream.isatty() or os.environ.get("NO_COLOR"):
        print("".join(_printable(text) for text, _ in pieces).rstrip(), file=stream, flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    line = Text.assemble(*((_printable(text), style) for text, style in pieces))
    Console(file=stream, soft_wrap=True).print(line)


def _printable(text: str) -> str:
    """A host's or a model's text must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
