"""A probe of one model that uses only the API of another engine."""

from dataclasses import replace

from ..state.settings import ProbeStyle
from ..system.reply import Reply
from ..verdict import Verdict
from .api import QUICK_TIMEOUT
from .api_probe import ApiProbe
from .engines import Engine, LoadedModel, same_model
from .health import Health
from .judge import Evidence
from .questions import Answer, Question


class EngineApiProbe(ApiProbe):
    def __init__(
        self, engine: Engine, evidence: Evidence, stall: float, style: ProbeStyle, model: str
    ) -> None:
        super().__init__(engine.api, evidence, stall, style, model)
        self.engine = engine
        self.loaded: LoadedModel | None = None
        self.is_empty = False  # the engine holds no model at all

    def check_ready(self, timeout: float = QUICK_TIMEOUT) -> Reply:
        """Check that the engine is up and has the model loaded.

        A question would load it, so the list is read.
        """
        reply = self.api.request(self.engine.listing, timeout)
        page = self.engine.liveness if reply.trouble == "timeout" else ""
        if page and (sign := self.api.request(page, timeout)).status == 200:
            self.record(service="loading")
            return sign
        self._record_service(reply)
        if self.evidence.service != "ready":
            return reply
        listed = self.engine.loaded(reply)
        self.is_empty = listed == []
        self.loaded = next((m for m in listed or () if same_model(m.name, self.model)), None)
        if listed is None:
            self.record(obstacle=f"{self.engine.listing} gives no list of models: {reply}")
        elif not self.loaded:
            self._record_absence()
        elif self.loaded.loading:
            self.record(service="loading")
        return reply

    def try_loading(self) -> None:
        """Load the model, ask it, and unload it again, if the engine holds no other model.

        An engine that cannot load anything looks the same as an idle one until it is asked.
        """
        if self.verdict.name != "asleep" or not self.is_empty:
            return
        self.record(service="ready")
        self.check_answer()
        reply = self.evidence.answers[-1].reply
        self.check_passive()
        if not self.loaded and reply.status >= 500:
            self.record(service="closed", detail=f"it cannot load {self.model}: {reply}")
        elif self.evidence.service == "asleep":  # it keeps no model between requests
            self.record(service="ready", checks_gpu=False)
        elif self.loaded and not self.loaded.busy and self.verdict.healthy:
            self.engine.unload(self.loaded.name)

    def check_passive(self) -> None:
        self.check_ready()

    def health(self) -> Health:
        health = Health.of(self.evidence, self.model, ours=False)
        share = self.loaded.gpu_share if self.loaded else None
        if health.verdict.name == "ok" and share and share < 1:
            reason = f"a right answer, with {share:.0%} of the model on the GPU"
            return replace(health, verdict=Verdict("ok", reason))
        return health

    def wait_for_progress(self, timeout: float = 0) -> None:
        """Do nothing, since an engine shows no counters."""

    def _request(self, question: Question, tokens: int) -> Answer:
        return self.engine.ask(self.loaded or LoadedModel(self.model), question, tokens, self.stall)

    def _record_absence(self) -> None:
        installed = self.engine.installed()
        if installed is None or any(same_model(name, self.model) for name in installed):
            self.record(service="asleep")
        else:
            self.record(obstacle=f"it has no model {self.model}, only: {', '.join(installed[:20])}")
