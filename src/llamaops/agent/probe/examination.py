"""Gathering all the evidence about the node's own server: its container, the card and its API."""

import time
from collections.abc import Mapping

from .. import server
from ..errors import Failure
from ..progress import Reminder, size
from ..settings import Node
from . import gpu
from .api import Api
from .health import Health
from .interview import Interview
from .verdict import Evidence


class Examination(Interview):
    """`baselines` holds the usual speed of each profile."""

    def __init__(self, node: Node, baselines: Mapping[str, float]) -> None:
        super().__init__(Api(""), Evidence(), node.stall_seconds, node.probe)
        self.node, self.baselines = node, baselines
        self.container: server.Container | None = None

    def find(self, patience: float) -> None:
        """See whether the server runs and has loaded. Gives a load `patience` seconds."""
        if (container := self._find_container()) and not self._await_load(container, patience):
            self._note_exit("the server ended while it loaded")

    def look(self, patience: float = 0) -> None:
        """Everything that does not touch the server's queue."""
        self.find(patience)
        if self.evidence.process != "stopped":
            self.note(card=gpu.read_card(self.node.devices))
        if self.container and self.is_open:
            self.note(presence=_presence(self.container))

    def complete(self, patience: float) -> Health:
        """The whole examination. A load or a running request gets `patience` seconds to end."""
        self.look(patience)
        if self.is_open:
            self.watch(patience)
        self.quiz()
        self.measure()
        return self.health()

    def health(self) -> Health:
        profile = self.container.profile if self.container else ""
        return Health.of(self.evidence, profile, self.baselines.get(profile))

    def _find_container(self) -> server.Container | None:
        try:
            container = self.container = server.inspect()
        except Failure as failure:
            self._note_exit(f"Docker does not answer: {' '.join(failure.problems[0].details)}")
            return None
        if container and container.running:
            share = self.node.floor_share * self.baselines.get(container.profile, 0)
            self.api = Api(container.url, container.api_key)
            self.note(process="running", floor=max(share, container.least_speed))
            return container
        if server.was_stopped(container):
            self.note(process="stopped", detail="the operator stopped the server")
        else:
            self._note_exit(container.ending if container else "the server has no container")
        return None

    def _note_exit(self, detail: str) -> None:
        self.note(process="exited", detail=detail)

    def _await_load(self, container: server.Container, patience: float) -> bool:
        """Wait on progress, never on a fixed time: a big load is silent for minutes.

        False if the process ends meanwhile.
        """
        started = moved = time.monotonic()
        remind, most = Reminder("loading"), container.bytes_loaded()
        while container.is_alive():
            self.knock()
            if self.evidence.service not in ("closed", "loading", "silent"):
                return True
            if (loaded := container.bytes_loaded()) > most + 2**20:
                most, moved = loaded, time.monotonic()
                if moved - started >= patience:
                    self.note(activity="advancing")
                    return True
            if time.monotonic() - moved > self.stall:
                self.note(activity="stalled")
                return True
            remind(f"the model: {size(container.memory())} in memory")
            time.sleep(0.1)
        return False


def _presence(container: server.Container) -> gpu.Presence:
    listed = gpu.vram_by_process()
    own = [listed[pid] for pid in container.pids() if pid in listed]
    return gpu.Presence(
        vram=sum(own) if own else None,
        holds_nodes=container.has_open("/dev/nvidia-uvm"),
        cuda_failure=container.cuda_failure(),
    )
