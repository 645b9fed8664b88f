"""Simulated time, and the threads that share it.

One thread runs at a time, until it waits. When all wait, the clock jumps to the next timer. So a
test gives the same result on any machine, and an hour of waiting costs nothing.
"""

import heapq
import itertools
import os
import sys
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

from greenlet import GreenletExit, getcurrent, greenlet

LONGEST_WAIT = 7 * 86400  # a test that waits this long for one thing has hung


class Unmodelled(BaseException):
    """The product did something that the simulation does not know. No `except` may hide it."""


class Thread(greenlet):
    def __init__(self, work, process):
        super().__init__(work, scheduler.test)
        self.process, self.waiting = process, None


class Wait:
    """One thread's wait. The first call of `end` decides its result."""

    __slots__ = ("is_over", "result", "thread")

    def __init__(self, thread):
        self.thread, self.is_over, self.result = thread, False, None

    def end(self, result=False):
        """An exception as the result is raised in the thread."""
        if not self.is_over:
            self.is_over, self.result = True, result
            scheduler.ready.append(self)


class Signal:
    """Something to wait for."""

    def __init__(self):
        self._waits = []

    def notify(self):
        waits, self._waits = self._waits, []
        for wait in waits:
            wait.end(True)

    def wait(self, timeout=None):
        """False if the time ran out."""
        self._waits.append(wait := Wait(getcurrent()))
        return scheduler.suspend(wait, timeout)

    def wait_until(self, condition, timeout=None):
        deadline = None if timeout is None else scheduler.now + timeout
        while not condition():
            if not self.wait(None if deadline is None else deadline - scheduler.now):
                return bool(condition())
        return True


class Scheduler:
    def start(self):
        self.now = 1000.0  # the monotonic clock
        self.wall_offset = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
        self.test, self.process, self.has_ended = getcurrent(), None, False
        self.ready, self._timers, self._threads = deque(), [], set()
        self._order = itertools.count()

    def end(self):
        """Unwind every thread. A killed one has been left where it was until now."""
        self.has_ended = True
        for thread in list(self._threads):
            with suppress(Exception):
                self._enter(thread, thread.throw)

    @property
    def wall(self):
        return self.now + self.wall_offset

    def later(self, seconds, callback):
        """The callback must not wait."""
        heapq.heappush(self._timers, (self.now + max(seconds, 0), next(self._order), callback))

    def spawn(self, work, process):
        self._threads.add(thread := Thread(work, process))
        Wait(thread).end()
        return thread

    def sleep(self, seconds):
        self.suspend(Wait(getcurrent()), seconds)

    def suspend(self, wait, timeout):
        if self.has_ended:
            raise GreenletExit
        if timeout is not None:
            self.later(timeout, wait.end)
        if wait.thread is self.test:
            self._run_until(wait, self.now + LONGEST_WAIT + (timeout or 0))
        else:
            wait.thread.waiting = wait
            self.test.switch()
        if isinstance(wait.result, BaseException):
            raise wait.result
        return wait.result

    def _run_until(self, awaited, deadline):
        while True:
            while not self.ready:
                assert self._timers, "the test waits for something that can no longer happen"
                self.now, _, callback = heapq.heappop(self._timers)
                assert self.now <= deadline, "the test has waited for a simulated week"
                callback()
            if (wait := self.ready.popleft()) is awaited:
                return
            process = wait.thread.process
            if process.is_frozen:
                process.parked.append(wait)
            elif process.is_alive:
                self._enter(wait.thread, wait.thread.switch)

    def _enter(self, thread, resume):
        """Run a thread until it waits, with its process's streams and environment."""
        outer, process = (sys.stdin, sys.stdout, sys.stderr, os.environ), thread.process
        self.process = process
        sys.stdin, sys.stdout, sys.stderr, os.environ = *process.streams, process.env
        try:
            resume()
        finally:
            self.process = None
            sys.stdin, sys.stdout, sys.stderr, os.environ = outer
            if thread.dead:
                self._threads.discard(thread)


scheduler = Scheduler()
