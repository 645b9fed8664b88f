"""Another engine that llamaops watches: Ollama, Docker Model Runner or LocalAI."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from ..clock import Moment
from ..probe.answers import is_right
from ..probe.api import Api
from ..probe.checks import PASSIVE, RightAnswer
from ..probe.health import Health
from ..probe.instance import Instance
from ..probe.probe import Check, Probe
from ..probe.questions import SHORT_ANSWER, questions
from ..progress import duration
from ..state import models, store
from ..verdict import Cause, Verdict
from . import engine_answers
from .base import Remedy, Server
from .engine_apis import ENGINES
from .engine_model import EngineModel


class CanLoad(Check):
    """An engine that holds no model can load this one. It is unloaded again afterwards.

    An engine that cannot load anything looks the same as an idle one until it is asked.
    """

    def applies(self, probe: Probe) -> bool:
        model = probe.instance
        if not isinstance(model, EngineModel) or probe.verdict.name != "asleep":
            return False
        return model.is_empty and not engine_answers.is_recent(model.model, model.processes())

    def run(self, probe: Probe) -> None:
        model = probe.instance
        assert isinstance(model, EngineModel)
        probe.record(service="ready")
        for check in (RightAnswer(), *PASSIVE):
            probe.run(check)
        reply = probe.evidence.answers[-1].reply
        if not model.loaded and reply.status >= 500:
            probe.record(service="closed", detail=f"it cannot load {model.model}: {reply}")
        elif probe.evidence.service == "unloaded":  # it keeps no model between requests
            probe.record(service="ready", checks_gpu=False)
        elif model.loaded and not model.loaded.busy and probe.verdict.healthy:
            model.engine.unload(model.loaded.name)


class LoadEnds(Check):
    """A load takes no longer than the longest request. An engine shows no progress of one."""

    def applies(self, probe: Probe) -> bool:
        return True

    def run(self, probe: Probe) -> Verdict | None:
        model = probe.instance
        assert isinstance(model, EngineModel)
        file = store.RUNTIME / models.file(model.name, "loading-since.json")
        if probe.verdict.name != "loading":
            file.unlink(missing_ok=True)
            return None
        since = store.load(file, Moment) or Moment.now()
        store.save(file, since)
        lasted = since.age() or 0
        if lasted <= model.longest_request:
            return None
        return Verdict("wedged", f"it has been loading for {duration(lasted)}")


class EngineServer(Server):
    own_checks = (CanLoad(), LoadEnds())

    def find(self) -> EngineModel:
        return self._model(self.watched.models[0])

    def models(self, whole: Probe) -> list[Instance]:
        names = self.watched.models
        is_up = whole.verdict.name not in ("down", "stopped", "wedged", "unauthorized", "gpu-lost")
        if len(names) == 1 or not is_up:
            return []
        return [replace(self._model(name), name=name, all_names=names) for name in names]

    def restarts(self, probe: Probe) -> Iterator[Remedy]:
        remedy = self.restart_by_command()

        def restart() -> None:
            remedy.apply()  # the command may return before the restart
            self._model(probe.instance.model).wait_until_unloaded(self.node.stall_seconds)

        yield replace(remedy, apply=restart)

    def load_again(self, before: Instance) -> None:
        """Load the model with a question, at the context size that its users had."""
        if isinstance(before, EngineModel) and before.loaded:
            question = next(questions(before.style))
            before.engine.ask(before.loaded, question, SHORT_ANSWER, self.watched.longest_request)

    def health(self, probe: Probe) -> Health:
        health = super().health(probe)
        if health.verdict.name == "cpu-fallback" and probe.evidence.gpu_share:
            fix = "Free VRAM, use a smaller model or context, or set watchdog_check_gpu to false."
            return health.because(Cause("the rest does not fit in VRAM", fix))
        return health

    def save(self, probe: Probe) -> None:
        if any(map(is_right, probe.evidence.answers)):
            engine_answers.record(probe.instance.model, probe.instance.processes())
        super().save(probe)

    def _model(self, name: str) -> EngineModel:
        watched = self.watched
        api = Api(watched.url, self.key)
        is_here = urlsplit(watched.url).hostname in ("127.0.0.1", "::1", "localhost")
        plain = self.new_instance(api, process="running", checks_speed=False)
        return EngineModel(
            **vars(replace(plain, model=name, profile=name)),
            engine=ENGINES[watched.engine](api),
            restart=watched.restart,
            is_local=is_here or watched.check_gpu,
            longest_request=watched.longest_request,
        )
