"""Running work in parallel. Unlike an executor's, these threads do not delay an exit at Ctrl-C."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_inbox = contextvars.ContextVar[SimpleQueue[Any] | None]("inbox", default=None)


def start(work: Callable[[], R]) -> Future[R]:
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def each(work: Callable[[T], object], items: Sequence[T], at_once: int) -> None:
    """Run `work` on each item. With several workers, the main thread runs their prompts."""
    if at_once == 1 or len(items) == 1:
        for item in items:
            work(item)
        return
    inbox, waiting, running = SimpleQueue[Callable[[], object] | Future[Any]](), deque(items), 0
    outer = _inbox.set(inbox)
    try:
        while waiting or running:
            while waiting and running < at_once:
                start(partial(work, waiting.popleft())).add_done_callback(inbox.put)
                running += 1
            if isinstance(message := inbox.get(), Future):
                message.result()
                running -= 1
            else:
                message()
    finally:
        _inbox.reset(outer)


def on_main(errand: Callable[[], R]) -> R:
    """Run a prompt on the main thread, since only that thread gets Ctrl-C."""
    if (inbox := _inbox.get()) is None or threading.current_thread() is threading.main_thread():
        return errand()
    future: Future[R] = Future()
    inbox.put(lambda: future.set_result(errand()))
    return future.result()
