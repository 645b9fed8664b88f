"""Telling a server that is making progress from one that has hung."""

from .. import clock
from .api import QUICK_TIMEOUT, Workload
from .instance import Instance


class StallDetector:
    """Compares what a model shows from one poll to the next.

    `share` shortens every time limit, for the second look at a server that seems to hang.
    """

    def __init__(self, instance: Instance, context: int = 0, share: float = 1) -> None:
        self._instance = instance
        self._context = context
        self._share = share
        self._signs: dict[str, object] = {}
        self._moved = clock.monotonic()
        self.workload: Workload | None = None  # the last that the server gave
        self.is_silent = False  # older builds reply only between two batches
        self.has_moved = False  # at the last poll
        self.has_stalled = False

    @property
    def has_requests(self) -> bool:
        return self.is_silent or bool(self.workload and self.workload.requests)

    @property
    def shows_nothing(self) -> bool:
        """Return True if the server replies, but shows neither counters nor slots."""
        return not self.is_silent and self.workload is None

    @property
    def quiet_for(self) -> float:
        return clock.monotonic() - self._moved

    @property
    def stall(self) -> str:
        return f"no sign of progress for {self.quiet_for:.0f} s"

    def is_overdue(self) -> bool:
        """Return True if the server has shown no progress for longer than it may."""
        quiet_for = self.quiet_for / self._share
        if quiet_for < self._instance.stall:
            return False
        return not self._instance.may_be_working(quiet_for, self._context)

    def note_progress(self) -> None:
        self._moved = clock.monotonic()

    def poll(self) -> None:
        # Checked first, so that a batch that ends meanwhile counts as progress and not as idleness.
        is_overdue = self.is_overdue()
        was_silent = self.is_silent
        signs = self._read_signs()
        has_changed = any(self._signs.get(name, sign) != sign for name, sign in signs.items())
        self.has_moved = has_changed or (was_silent and not self.is_silent)
        self.has_stalled = is_overdue and not self.has_moved
        self._signs |= signs
        if self.has_moved:
            self.note_progress()

    def _read_signs(self) -> dict[str, object]:
        timeout = min(QUICK_TIMEOUT, self._share * self._instance.stall)
        try:
            self.workload = self._instance.workload(timeout)
            self.is_silent = False
        except TimeoutError:
            self.is_silent = True
        signs = self.workload.signs if self.workload and not self.is_silent else {}
        if self.quiet_for > 1:
            signs["log"] = self._instance.read_log().last_step
        return signs
