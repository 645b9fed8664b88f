"""Pipes between simulated processes."""

import io

from tests.sim.scheduler import Signal


class Pipe:
    """Bytes from a writer to a reader. A read raises TimeoutError after `timeout` seconds."""

    def __init__(self, data=b"", *, is_closed=False):
        self.data, self.is_closed, self.changed = bytearray(data), is_closed, Signal()
        self.timeout, self._place = None, 0

    def write(self, data):
        if self.is_closed:
            raise BrokenPipeError(32, "Broken pipe")
        self.data += data
        self.changed.notify()

    def close(self):
        self.is_closed = True
        self.changed.notify()

    @property
    def text(self):
        """All that has been written, whether or not it has been read."""
        return self.data.decode(errors="replace")

    def read(self, size=2**40):
        self._await(lambda: len(self.data) - self._place >= size)
        return self._take(size)

    def read1(self, size):
        self._await(lambda: len(self.data) > self._place)
        return self._take(size)

    def readline(self, size=2**40):
        self._await(lambda: self.data.find(b"\n", self._place) >= 0)
        end = self.data.find(b"\n", self._place) + 1 or len(self.data)
        return self._take(min(end - self._place, size))

    def __iter__(self):
        return iter(self.readline, b"")

    def _await(self, condition):
        while not self.is_closed and not condition():
            if not self.changed.wait(self.timeout):
                raise TimeoutError("timed out")

    def _take(self, size):
        piece = bytes(self.data[self._place : self._place + size])
        self._place += len(piece)
        return piece


class TextStream(io.TextIOBase):
    """A pipe as one of a process's standard streams."""

    encoding, errors = "utf-8", "strict"

    def __init__(self, pipe, *, is_terminal=False):
        self.buffer, self._is_terminal = pipe, is_terminal

    def write(self, text):
        self.buffer.write(text.encode())
        return len(text)

    def read(self, _size=-1):
        return self.buffer.read().decode()

    def readline(self, _size=-1):
        return self.buffer.readline().decode()

    def isatty(self):
        return self._is_terminal
