"""A llama-server that llamaops watches, but did not deploy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from ..clock import polling
from ..probe.api import Api
from ..probe.instance import Instance
from ..probe.probe import Probe
from ..stack import foreign
from ..state import durable
from .base import Remedy
from .llama import LlamaServer

BASELINES = "baselines.json"
MAX_BASELINES = 50


@dataclass(frozen=True)
class Baselines:
    """The first healthy speed of each set of arguments that the server has run with."""

    speeds: dict[str, float] = field(default_factory=dict)


def forget_baselines() -> None:
    durable.delete(BASELINES)


class ForeignServer(LlamaServer):
    def stored_baselines(self) -> Mapping[str, float]:
        return (durable.load(BASELINES, Baselines) or Baselines()).speeds

    def restart_command(self) -> tuple[str, ...] | None:
        found = self.find_process()
        return found.restart if found else None

    def find_process(self) -> foreign.Found | None:
        found = foreign.at_port(urlsplit(self.watched.url).port or 80)
        if not found:
            return None
        env = found.server.env | {"LLAMA_API_KEY": self.key}
        return replace(found, server=replace(found.server, env=env))

    def find(self) -> Instance:
        url = self.watched.url
        api = Api(url, self.key)
        found = self.find_process()
        if found and found.obstacle:
            return self.new_instance(
                api, obstacle=f"the server cannot be watched: {found.obstacle}"
            )
        if found:
            return replace(self.running(found.server), api=Api(url, found.server.api_key))
        if api.request("/health", 2).status:
            obstacle = f"{url} answers, but no llama-server process here has that port"
            return self.new_instance(api, obstacle=obstacle)
        if foreign.was_stopped(self.watched.restart):
            return self.new_instance(
                api, process="stopped", detail="the operator stopped the server"
            )
        return self.new_instance(api, process="exited", detail=f"no llama-server runs at {url}")

    def restarts(self, probe: Probe) -> Iterator[Remedy]:
        yield self.restart_by_command()

    def wait_for_process(self, seconds: float) -> None:
        for _ in polling(seconds, 0.5):
            if self.find_process() or foreign.was_stopped(self.watched.restart):
                return

    def save(self, probe: Probe) -> None:
        profile, speeds = probe.instance.profile, probe.evidence.speeds
        if speeds and probe.verdict.name == "ok" and profile not in self.baselines:
            latest = [*self.baselines.items(), (profile, speeds[-1])][-MAX_BASELINES:]
            self.baselines = dict(latest)
            durable.save(BASELINES, Baselines(dict(latest)))
        super().save(probe)
