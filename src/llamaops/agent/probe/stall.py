"""Telling a server that is making progress from one that has hung."""

from collections.abc import Callable

from .. import clock
from .api import QUICK_TIMEOUT, Api, Workload


class StallDetector:
    """Compares what the server shows from one poll to the next.

    `last_logged` gives the log's latest line on a request. `may_be_working` is asked once the
    stall time has passed with no progress, and is given the seconds that have.
    """

    def __init__(
        self,
        api: Api,
        stall: float,
        last_logged: Callable[[], str],
        may_be_working: Callable[[float], bool],
    ) -> None:
        self._api, self._stall = api, stall
        self._last_logged, self._may_be_working = last_logged, may_be_working
        self._signs: dict[str, object] = {}
        self._moved = clock.monotonic()
        self.workload: Workload | None = None  # the last that the server gave
        self.is_silent = False  # older builds reply only between two batches
        self.has_moved = False  # at the last poll
        self.has_stalled = False

    @property
    def shows_nothing(self) -> bool:
        """Say whether the server replies, but shows neither counters nor slots."""
        return not self.is_silent and self.workload is None

    @property
    def quiet_for(self) -> float:
        return clock.monotonic() - self._moved

    def poll(self) -> None:
        # Checked first, so that a batch that ends meanwhile counts as progress and not as idleness.
        is_overdue = self.quiet_for >= self._stall and not self._may_be_working(self.quiet_for)
        was_silent, signs = self.is_silent, dict[str, object]()
        try:
            self.workload, self.is_silent = (
                self._api.workload(min(QUICK_TIMEOUT, self._stall)),
                False,
            )
            signs = self.workload.signs if self.workload else {}
        except TimeoutError:
            self.is_silent = True
        if self.quiet_for > 1:
            signs["log"] = self._last_logged()
        has_changed = any(self._signs.get(name, sign) != sign for name, sign in signs.items())
        self.has_moved = has_changed or (was_silent and not self.is_silent)
        self.has_stalled = is_overdue and not self.has_moved
        self._signs |= signs
        if self.has_moved:
            self._moved = clock.monotonic()
