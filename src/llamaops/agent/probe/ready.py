"""The check that a server has loaded its model, and waiting for that."""

from collections.abc import Mapping

from .. import clock
from ..progress import Reminder, size
from ..system.processes import Processes
from .probe import Check, Probe


class Listens(Check):
    """The server replies now. This waits for nothing."""

    is_server_wide = True

    def applies(self, probe: Probe) -> bool:
        evidence = probe.evidence
        is_absent = evidence.process in ("exited", "stopped") or evidence.service == "unloaded"
        return not is_absent and not evidence.obstacle

    def run(self, probe: Probe) -> None:
        probe.look()


class Ready(Listens):
    """The server has loaded. A load gets the probe's time, and more until it shows progress.

    There is no fixed limit, because a big model can load in silence for minutes. `sizes` has the
    bytes of each profile's models, for a progress bar.
    """

    def __init__(self, sizes: Mapping[str, int] | None = None) -> None:
        self.sizes = sizes or {}

    def run(self, probe: Probe) -> None:
        if not probe.instance.container:
            probe.look()
        elif not self._wait_for_load(probe):
            probe.record(process="exited", detail="the server ended while it loaded")

    def _wait_for_load(self, probe: Probe) -> bool:
        """Return False if the process ends."""
        instance = probe.instance
        started = clock.monotonic()
        detector = probe.stall_detector()
        remind = Reminder("loading")
        most_loaded = instance.processes().bytes_loaded()
        step = ""
        while running := instance.processes():
            probe.look()
            service = probe.evidence.service
            if service not in ("closed", "loading", "silent"):
                return True
            earlier_step = step
            if service == "silent":  # queued requests can take every HTTP thread
                step = instance.read_log().last_step
            loaded = running.bytes_loaded()
            if loaded > most_loaded + 2**20 or earlier_step not in ("", step):
                most_loaded = max(loaded, most_loaded)
                detector.note_progress()
                if step and service == "silent":  # it has loaded, and is overloaded
                    probe.record(service="ready")
                    return True
                if clock.monotonic() - started >= probe.wait:
                    probe.record(activity="advancing")
                    return True
            if detector.is_overdue():
                probe.record(activity="stalled")
                return True
            remind(
                f"{size(running.memory())} of the model is in memory", self._share(probe, running)
            )
            clock.sleep(0.1)
        return False

    def _share(self, probe: Probe, running: Processes) -> float | None:
        total = self.sizes.get(probe.instance.profile)
        return min(running.bytes_read() / total, 0.99) if total else None
