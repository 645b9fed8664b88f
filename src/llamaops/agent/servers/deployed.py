"""The server that llamaops has deployed, in Docker Compose."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from ..errors import Failure
from ..probe.api import QUICK_TIMEOUT, Api
from ..probe.checks import PASSIVE
from ..probe.health import Health
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..profile import dotenv
from ..progress import duration
from ..stack import server
from ..state import access, releases
from ..system import systemd
from ..system.commands import run
from ..system.files import read_text
from ..verdict import Cause
from .base import Remedy
from .llama import LlamaServer


class DeployedServer(LlamaServer):
    docker_answers = True  # at the last `find`

    def stored_baselines(self) -> Mapping[str, float]:
        return releases.baselines()

    def find(self) -> Instance:
        try:
            container = server.inspect()
        except Failure as failure:
            self.docker_answers = False
            return self._without_docker(" ".join(failure.problems[0].details))
        self.docker_answers = True
        if container and container.running:
            key = "" if server.is_hand_built() else access.deployed_key(self.node)
            return replace(self.running(container), deployed_key=key)
        if server.was_stopped(container):
            detail = "the operator stopped the server"
            if period := server.stop_period():
                detail += (
                    f" for {duration(period.seconds)}, until about {period.end():%a %H:%M} UTC"
                )
            return self.new_instance(Api(""), container, process="stopped", detail=detail)
        detail = container.ending if container else "the server has no container"
        return self.new_instance(Api(""), container, process="exited", detail=detail)

    def restarts(self, probe: Probe) -> Iterator[Remedy]:
        if self.docker_answers or not self.node.restart_docker:
            release = releases.current()
            yield Remedy("restart", f"release {release.number if release else 0}", self.restart)
            probe = Probe(self.instance(probe.instance.name, PASSIVE)).examine(PASSIVE)
        if self.node.restart_docker and self._is_dockers_fault(probe):
            yield Remedy("restart-docker", "Docker, and the server", self._restart_docker)

    def restart(self) -> None:
        """Start the verified release again, even if its files were edited. Needs the `server` lock."""
        from ..stack import release_files  # most passes of the watchdog need none of these imports
        from . import recovery

        container, release = server.inspect(), releases.current()
        key = access.deployed_key(self.node)
        if releases.PENDING.exists():
            recovery.undo_interrupted(self.node)
        elif container and release and not release_files.mismatch(container, release, key):
            with suppress(OSError):
                release_files.select_models(self.node, release)
            with suppress(Failure):  # the verdict will say why it did not start
                server.restart()
        else:
            recovery.restore_over_edits(self.node)

    def wait_for_process(self, seconds: float) -> None:
        """Do nothing: Docker has started the process when its command returns."""

    def find_damage(self, health: Health) -> Cause | None:
        from . import causes

        release = releases.current()
        is_suspect = health.is_curable and causes.may_be_damage(health)
        return causes.hash_models(self.node, [release] if release and is_suspect else [])

    def _restart_docker(self) -> None:
        run("systemctl", "restart", "docker.service", timeout=300)
        self.restart()

    def _is_dockers_fault(self, probe: Probe) -> bool:
        """Return True if Docker is hung, or fails to give the server a GPU that works in the node."""
        model, card = probe.instance, probe.evidence.card
        if not self.docker_answers:
            return True
        if not card or card.fault or not model.container:
            return False
        if probe.verdict.name == "down":
            return bool(model.gpu.start_failure(model.container.start_log()))
        return probe.verdict.name == "cpu-fallback"

    def _without_docker(self, words: str) -> Instance:
        """Describe a server whose Docker is silent. If it still answers, a restart would do harm."""
        values = dotenv.values(read_text(self.node.env_file) or "")
        api = Api(read_text(server.LAST_URL) or server.url(values))
        if api.request("/health", QUICK_TIMEOUT).status:
            obstacle = f"the server listens, but Docker does not answer: {words}"
            return self.new_instance(api, obstacle=obstacle)
        if server.STOPPED.exists() or systemd.is_stopped("docker.service"):
            return self.new_instance(api, process="stopped", detail="the operator stopped Docker")
        return self.new_instance(api, process="exited", detail=f"Docker does not answer: {words}")
