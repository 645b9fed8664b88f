"""Letting a server's running requests finish."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import clock
from ..errors import Failure, refusal
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..probe.ready import Listens
from ..probe.stall import StallDetector
from ..progress import Reminder, counted, duration
from ..stack.hold import Hold
from ..state.settings import NodeSettings
from .base import Server
from .deployed import DeployedServer

_CHECKS = (Listens(),)


def drain(server: Server, seconds: float | None = None, skip: str | None = None) -> None:
    """Wait until no model but `skip` is working, or refuse. A hung model is not waited for."""
    seconds = server.node.drain_seconds if seconds is None else seconds
    deadline = clock.monotonic() + seconds
    work = _Work(skip)
    remind = Reminder("waiting", first_after=0)
    while busy := [model for model in server.instances(_CHECKS) if work.goes_on(model)]:
        if work.is_certain and clock.monotonic() >= deadline:
            raise work.refusal(seconds)
        left = duration(max(deadline - clock.monotonic(), 0))
        remind(f"for {counted(work.count(busy), 'running request')}; {left} left")
        clock.sleep(0.2)


@contextmanager
def drained_for_a_stop(node: NodeSettings) -> Iterator[None]:
    """Let the running requests finish. Until the block ends, new ones fail at once."""
    with Hold(node, turn_away=True):
        drain(DeployedServer(node))
        yield


class _Work:
    """Follows each model's requests from one round to the next."""

    def __init__(self, skip: str | None) -> None:
        self._skip = skip
        self._detectors: dict[str, StallDetector] = {}
        self._obstacle = ""
        self.is_certain = False  # the last round saw progress, so the wait is not for a hang

    def goes_on(self, model: Instance) -> bool:
        probe = Probe(model).examine(_CHECKS)
        evidence = probe.evidence
        is_up = evidence.service in ("ready", "silent")  # a queue can take every HTTP thread
        if model.name == self._skip or not model.container or not is_up:
            return False
        self._obstacle = evidence.obstacle
        if evidence.obstacle:
            self.is_certain = True
            return True
        start = model.container.started_at
        detector = self._detectors.setdefault(start, probe.stall_detector())
        if not detector.has_stalled:
            detector.poll()
        is_working = detector.has_requests and not detector.has_stalled
        if is_working:
            self.is_certain = detector.has_moved
        else:
            detector.note_progress()
        return is_working

    def count(self, models: list[Instance]) -> int:
        starts = (model.container.started_at for model in models if model.container)
        workloads = (self._detectors[it].workload for it in starts if it in self._detectors)
        return max(sum(work.requests for work in workloads if work), 1)

    def refusal(self, seconds: float) -> Failure:
        cause = f"requests are still running after {seconds:.0f} s"
        if self._obstacle:
            cause = f"requests may be running, but {self._obstacle}"
        hint = "Try again later, or cut them off with --now."
        return refusal("", f"{cause}; the server is untouched", hint)
