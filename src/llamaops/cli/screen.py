"""Printing from several threads, in colour where that is wanted, and with no stray control codes."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

turn = threading.RLock()
_held = ContextVar[list[tuple[TextIO, str]] | None]("held", default=None)


@contextmanager
def held(*, discard: bool = False) -> Iterator[None]:
    """Keep back what this thread prints, and print it in one piece."""
    outer = _held.set(pieces := list[tuple[TextIO, str]]())
    try:
        yield
    finally:
        _held.reset(outer)
        with turn:
            for stream, text in () if discard else pieces:
                emit(stream, text)


def write(stream: TextIO, *pieces: tuple[str, str]) -> None:
    """One line of (text, style) pieces; plain when piped or under NO_COLOR."""
    if not stream.isatty() or os.environ.get("NO_COLOR"):
        emit(stream, "".join(printable(text) for text, _ in pieces).rstrip() + "\n")
        return
    from rich.text import Text

    line = Text.assemble(*((printable(text), style) for text, style in pieces))
    emit(stream, rendered(stream, line, soft_wrap=True))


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
        stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
        stream.flush()


def printable(text: str) -> str:
    """A host's or a model's text must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
