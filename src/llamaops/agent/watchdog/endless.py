"""Freeing a slot for a probe that waits behind answers which do not end."""

from dataclasses import replace

from .. import clock
from ..probe.api import Slot
from ..probe.probe import Probe
from ..progress import report
from ..state import history
from ..state.settings import NodeSettings
from ..verdict import Verdict
from . import streams
from .streams import Streams

BROKEN_SECONDS = 60  # for which a stream must look broken, before it is ended


class EndlessAnswers:
    """Follows the running answers during one probe. One whose text is sound is never ended."""

    def __init__(self, node: NodeSettings, probe: Probe) -> None:
        assert probe.instance.container, "only a server on this machine has connections to end"
        self._node = node
        self._probe = probe
        self._container = probe.instance.container
        self._joined = clock.monotonic()
        self._broken_since: dict[int, float] = {}
        self._was_sound: set[int] = set()
        self._ended: set[int] = set()

    def note(self, seen: Streams) -> None:
        now = clock.monotonic()
        self._broken_since = {peer: self._broken_since.get(peer, now) for peer in seen.broken}
        self._was_sound.update(seen.sound)

    def free_a_slot(self, seen: Streams, slots: tuple[Slot, ...], growing: list[Slot]) -> None:
        """End what keeps the probe waiting. `growing` are the slots whose answers have grown."""
        if self._node.observe_only or len(growing) < len(slots):
            return  # a slot is free, or it reads a prompt and so holds up every stream
        endless = [peer for peer in seen.broken if self._has_been_broken_for_long(peer)]
        if endless and self._ended.issuperset(endless) and len(endless) >= len(slots):
            reason = (
                "every slot has an answer that repeats itself, or is a jumble, and cannot be ended"
            )
            self._probe.record(finding=Verdict("garbage", reason))
        for peer in endless:
            self._end(peer, "a streamed answer that repeats itself, or is a jumble")
        runaways = sum(slot.decoded >= self._node.runaway_tokens for slot in growing)
        if runaways > len(seen.sound) + len(seen.broken) + len(seen.unheard):
            oldest = streams.oldest_unstreamed(self._container, clock.monotonic() - self._joined)
            if oldest is not None:
                self._end(oldest, f"an answer of over {self._node.runaway_tokens} tokens")

    def _has_been_broken_for_long(self, peer: int) -> bool:
        """Once one has been ended, the next gets no time, unless it began with sound text."""
        if self._ended and peer not in self._was_sound:
            return True
        return clock.monotonic() - self._broken_since[peer] >= BROKEN_SECONDS

    def _end(self, peer_port: int, what: str) -> None:
        if peer_port in self._ended:
            return
        self._ended.add(peer_port)
        streams.end(self._container, peer_port)
        report("ending", f"{what}, which keeps the probe waiting")
        entry = history.Entry("watchdog", "incident", "suspect", profile=self._probe.instance.name)
        history.add(replace(entry, reason=f"ending {what}"))
