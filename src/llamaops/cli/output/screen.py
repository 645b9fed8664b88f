"""Printing from several threads, in colour where that is wanted, and with no stray control codes."""

import os
import re
import shutil
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

CLEAR_LINE = "\r\x1b[K"
MIN_ROOM = 30  # columns; in fewer, breaking a line helps nobody
turn = threading.RLock()
_bars: list[TextIO] = []  # the streams whose last line is a progress bar
_held = ContextVar[list[tuple[TextIO, str]] | None]("held", default=None)


@contextmanager
def held(*, discard: bool = False) -> Iterator[None]:
    """Hold back what this thread prints, and print it in one piece."""
    outer = _held.set(pieces := list[tuple[TextIO, str]]())
    try:
        yield
    finally:
        _held.reset(outer)
        with turn:
            for stream, text in () if discard else pieces:
                emit(stream, text)


def write(stream: TextIO, *pieces: tuple[str, str]) -> None:
    """Print one line of (text, style) pieces. It is plain when piped or under NO_COLOR."""
    if not is_styled(stream):
        emit(stream, "".join(printable(text) for text, _ in pieces).rstrip() + "\n")
        return
    from rich.text import Text

    line = Text.assemble(*((printable(text), style) for text, style in pieces))
    emit(stream, rendered(stream, line, soft_wrap=True))


def write_words(stream: TextIO, *pieces: tuple[str, str]) -> None:
    """Like `write`. At a terminal, a last piece that is too long is broken between words."""
    *head, (text, style) = pieces
    indent = sum(len(it) for it, _ in head)
    room = width_of(stream) - indent
    first, *rest = [text]
    if MIN_ROOM <= room < len(text.strip()):
        first, *rest = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
    write(stream, *head, (first, style))
    for line in rest:
        write(stream, (" " * indent + line, style))


def width_of(stream: TextIO) -> int:
    """Return 0 if it is no terminal, or if that does not tell its size."""
    return shutil.get_terminal_size((0, 0)).columns if stream.isatty() else 0


def is_styled(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def show_progress(stream: TextIO, name: str, fraction: float, text: str) -> None:
    """Draw a progress bar on the last line. Whatever is printed next replaces it."""
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    row = Table.grid(padding=(0, 1))
    caption = Text(f"{fraction:4.0%} {printable(text)}", no_wrap=True, overflow="ellipsis")
    row.add_row(Text(name[:-1], "bold"), ProgressBar(1, fraction, width=20), caption)
    with turn:
        emit(stream, rendered(stream, row).rstrip("\n"))
        _bars.append(stream)


def rendered(stream: TextIO, what: object, **options: Any) -> str:
    from rich.console import Console

    console = Console(file=stream, **options)
    with console.capture() as capture:
        console.print(what)
    return capture.get()


def emit(stream: TextIO, text: str) -> None:
    if (pieces := _held.get()) is not None:
        pieces.append((stream, text))
        return
    with turn:
        while _bars:
            print(CLEAR_LINE, end="", file=_bars.pop(), flush=True)
        stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
        stream.flush()


def printable(text: str) -> str:
    """Replace control characters, so that a host's or a model's text cannot control the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
