"""Guarding the llama-server that llamaops deployed."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from .. import clock
from ..errors import Failure
from ..probe.health import Health
from ..probe.server_probe import PATIENCE, Examination
from ..stack import server
from ..state import access, last_verdict, lock, releases
from ..state.releases import Release
from ..state.settings import Node
from ..system.commands import run
from . import diagnostics, restarts
from .scheduler import Lookout
from .target import Papers, Remedy, Ward, haste, still_stands

DOCKERS_TURN = 3  # seconds in which Docker restarts a server that has crashed


class StackWard(Ward):
    def __init__(self, node: Node, release: Release) -> None:
        self.node, self.release = node, release
        self.seen = self._examination()

    def glance(self, *, urgent: bool, warn: Callable[[str], None]) -> Health | None:
        if server.STOPPED.exists():
            _notice_a_start_by_hand()
        seen = self.seen
        _look(seen)
        if seen.is_open and not Lookout(seen).patrol(urgent=urgent, warn=warn):
            return None
        has_answered = any(answer.finish for answer in seen.evidence.answers)
        if lock.holder("server") or (seen.verdict.name == "busy" and not has_answered):
            return None
        seen.remember()
        return seen.health()

    def confirm(self) -> Health:
        first = self.seen
        if first.verdict.name == "down":
            clock.sleep(DOCKERS_TURN)
        second = self._examination(haste(first))
        _look(second, PATIENCE)
        if first.verdict.name not in ("wedged", "garbage"):  # those stand if it is kept waiting
            second.stays_in_queue = _nobody_waits
        second.probe()
        self.seen = first if still_stands(first, second) else second
        self.seen.remember()
        return self.seen.health()

    def papers(self) -> Papers:
        seen, container = self.seen, self.seen.container
        papers = diagnostics.of(seen)
        if container and seen.docker_answers:
            papers["server.log"] = "\n".join(container.last_lines(2000))
        if seen.evidence.service == "ready":
            papers["slots.json"] = seen.api.request("/slots", 2).text
            papers["metrics.txt"] = seen.api.request("/metrics", 2).text
        return papers

    def remedies(self) -> Iterator[Remedy]:
        if self.seen.docker_answers or not self.node.restart_docker:
            yield Remedy("restart", f"release {self.release.number}", self._restart)
            self.seen = self._examination()
            self.seen.look()
        if self.node.restart_docker and self._is_dockers_fault():
            yield Remedy("restart-docker", "Docker, and the server", self._restart_docker)

    def is_verified(self) -> bool:
        last = last_verdict.recall()
        return last is not None and last.verdict.name == "ok"

    def _is_dockers_fault(self) -> bool:
        """Docker is hung, or does not hand over a card that works in the node."""
        seen, card = self.seen, self.seen.evidence.card
        if not seen.docker_answers:
            return True
        if not card or card.fault or not seen.container:
            return False
        no_cuda = seen.verdict.name == "down" and seen.container.cuda_failure()
        return seen.verdict.name == "cpu-fallback" or bool(no_cuda)

    def _restart(self) -> Health:
        """The verified release runs again, whatever has been done to the files on disk."""
        from ..probe import gate
        from ..release import recovery
        from ..stack import release_files  # a quiet pass does without these

        container = server.inspect()
        key = access.deployed_key(self.node)
        if releases.PENDING.exists():
            recovery.undo_interrupted(self.node)
        elif container and not release_files.not_served(container, self.release, key):
            with suppress(Failure):  # the verdict says why it has not started
                server.restart()
        else:
            recovery.restore_over_edits(self.node)
        return gate.verify(self.node, self.release.baselines, stays_in_queue=_nobody_waits)

    def _restart_docker(self) -> Health:
        run("systemctl", "restart", "docker.service", timeout=300)
        return self._restart()

    def _examination(self, haste: float = 1) -> Examination:
        return Examination(self.node, self.release.baselines, haste)


def _nobody_waits() -> bool:
    """The watchdog holds the lock while it verifies, and gives it up to an operator's change."""
    return not lock.holder("change")


def _look(seen: Examination, patience: float = 0) -> None:
    seen.look(patience)
    seen.check_access()
    if not seen.container:
        return
    if seen.evidence.service in ("ready", "asleep"):
        restarts.notice(seen.container)
    elif seen.verdict.name == "loading" and (words := restarts.crash_loop(seen.container)):
        seen.note(process="exited", detail=words)


def _notice_a_start_by_hand() -> None:
    with suppress(Failure), lock.hold("server", "the watchdog"):
        if (container := server.inspect()) and container.running:
            server.STOPPED.unlink(missing_ok=True)
