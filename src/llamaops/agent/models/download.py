"""Downloading one file over several connections, with resume, and checking it as it arrives."""

import hashlib
import http.client
import ssl
import threading
import urllib.error
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from pathlib import Path

from .. import clock
from ..errors import refusal
from ..progress import Reminder, report, size
from ..system.files import sync_file
from .partial import Gap, PartialFile

CONNECTIONS = 8
# Bytes of one request. Hugging Face limits the number of requests, and the checksum waits for the
# first piece, while the later ones should stay in the page cache.
SMALLEST_PIECE, LARGEST_PIECE = 8 * 2**20, 64 * 2**20
BLOCK = 2**20
MAX_ATTEMPTS = 4  # attempts in a row during which no connection brings a byte
SAVE_SECONDS = 2
# An idle connection takes a piece from one that has been this many times slower for this long.
SLOWER, PATIENCE_SECONDS = 10, 5
NETWORK_ERRORS = (
    urllib.error.URLError,
    http.client.HTTPException,
    ssl.SSLError,
    ConnectionError,
    TimeoutError,
)

OpenRange = Callable[[int, int], http.client.HTTPResponse]  # from a byte, and up to another


@dataclass(frozen=True)
class _Turn:
    """One connection's work on a piece."""

    piece: Gap
    first_byte: int
    began: float

    @property
    def seconds(self) -> float:
        return max(clock.monotonic() - self.began, 0.001)

    @property
    def speed(self) -> float:
        return (self.piece.start - self.first_byte) / self.seconds


class Download:
    def __init__(self, name: str, length: int, sha256: str, open_range: OpenRange) -> None:
        self._name, self._length, self._sha256, self._open = name, length, sha256, open_range
        self._pieces: list[Gap] = []  # each shrinks from its start
        self._waiting = deque[Gap]()
        self._turns: dict[int, _Turn] = {}  # by the end of its piece
        self._lock = threading.Lock()
        self._advanced, self._has_ended = threading.Event(), False
        self._errors: list[Exception] = []

    def to(self, target: Path) -> None:
        partial = PartialFile(target)
        gaps = partial.begin(self._length)
        resumed = self._length - sum(map(len, gaps))
        since = f", from {size(resumed)}" if resumed else ""
        report("fetching", f"{self._name} ({size(self._length)}{since})")
        self._pieces = pieces(gaps)
        if len(self._pieces) > 1 and not self._serves_ranges():
            self._pieces = [Gap(self._pieces[0].start, self._length)]
        self._waiting.extend(self._pieces)
        for _ in self._pieces[:CONNECTIONS]:
            threading.Thread(target=self._work, args=(partial.path,), daemon=True).start()
        try:
            found = self._follow(partial)
        except BaseException:
            with suppress(OSError):
                partial.save(self._pieces)
            raise
        finally:
            self._has_ended = True
        partial.finish(partial.path, found, self._sha256, self._name)

    def _follow(self, partial: PartialFile) -> str:
        """Hash the file up to its first gap, until there is none. Return the checksum."""
        digest, remind = hashlib.sha256(), Reminder("fetching", every=5)
        save_at = clock.monotonic() + SAVE_SECONDS
        with partial.path.open("rb", buffering=0) as file:  # a buffer would read into a gap
            while file.tell() < self._length:
                if self._errors:
                    raise self._errors[0]
                self._advanced.clear()
                first_gap = next((it.start for it in self._pieces if it), self._length)
                if ready := min(first_gap - file.tell(), 4 * BLOCK):
                    digest.update(file.read(ready))
                else:
                    self._advanced.wait(SAVE_SECONDS)
                done = self._length - self._missing()
                remind(f"{size(done)} of {size(self._length)}", done / self._length)
                if clock.monotonic() > save_at:
                    partial.save(self._pieces)
                    save_at = clock.monotonic() + SAVE_SECONDS
        return digest.hexdigest()

    def _missing(self) -> int:
        return sum(map(len, self._pieces))

    def _serves_ranges(self) -> bool:
        with suppress(*NETWORK_ERRORS), self._open(0, 1) as response:
            return response.status == 206
        return True  # the download itself reports an error that lasts

    def _work(self, path: Path) -> None:
        """Fetch pieces until the file is whole. A connection that loses its piece ends."""
        speed = 0.0
        try:
            while self._missing() and not self._has_ended:
                if not (turn := self._next_turn(speed)):
                    clock.sleep(1)
                    continue
                self._complete(turn, path)
                if self._turns[turn.piece.end] is not turn:
                    return
                speed = turn.speed
        except Exception as error:
            self._errors.append(error)
            self._advanced.set()

    def _next_turn(self, speed: float) -> _Turn | None:
        """Take a piece that waits, or else one whose connection is far below this speed."""
        with self._lock:
            slow = (
                it.piece
                for it in self._turns.values()
                if it.piece and it.seconds > PATIENCE_SECONDS and it.speed * SLOWER < speed
            )
            piece = self._waiting.popleft() if self._waiting else next(slow, None)
            if piece is None:
                return None
            turn = self._turns[piece.end] = _Turn(piece, piece.start, clock.monotonic())
            return turn

    def _goes_on(self, turn: _Turn) -> bool:
        return bool(turn.piece) and self._turns[turn.piece.end] is turn and not self._has_ended

    def _complete(self, turn: _Turn, path: Path) -> None:
        """Fetch a piece. A server that allows fewer connections serves it once another has ended."""
        idle_attempts, trouble = 0, "the transfer ends early"
        while self._goes_on(turn):
            if idle_attempts == MAX_ATTEMPTS:
                hint = "Run this again. The download continues from where it stopped."
                raise refusal(self._name, f"cannot be downloaded: {trouble}", hint)
            missing, start = self._missing(), turn.piece.start
            try:
                self._receive(turn, path)
            except NETWORK_ERRORS as error:
                trouble = str(error)
            if turn.piece.start == start:
                clock.sleep(1 + idle_attempts)
            idle_attempts = 0 if self._missing() < missing else idle_attempts + 1

    def _receive(self, turn: _Turn, path: Path) -> None:
        piece, start = turn.piece, turn.piece.start
        with path.open("r+b") as file, self._open(start, piece.end) as response:
            skip = 0 if response.status == 206 else start  # a mirror that ignores ranges
            while skip and (data := response.read1(min(BLOCK, skip))):
                skip -= len(data)
            file.seek(start)
            while self._goes_on(turn) and (data := response.read1(min(BLOCK, len(piece)))):
                with self._lock:
                    if self._goes_on(turn):
                        file.write(data)
                        file.flush()
                        piece.start += len(data)
                self._advanced.set()
            sync_file(file)  # now, while the other connections keep the network busy


def pieces(gaps: list[Gap]) -> list[Gap]:
    """Split the gaps so that each connection gets about as much to do. Pure."""
    missing = sum(map(len, gaps))
    rounds = ceil(missing / (CONNECTIONS * LARGEST_PIECE)) or 1
    step = max(ceil(missing / (CONNECTIONS * rounds)), SMALLEST_PIECE)
    cuts = ([*range(gap.start, gap.end, step), gap.end] for gap in gaps)
    return [Gap(start, end) for places in cuts for start, end in pairwise(places)]
