"""Gathering the evidence that an engine's API gives about one model."""

from ..probe.api import QUICK
from ..probe.interview import Interview
from ..probe.judge import Evidence
from ..probe.questions import Answer, Question
from ..settings import ProbeStyle
from ..web import Reply
from .adapters import Engine, Loaded, same_model


class EngineInterview(Interview):
    def __init__(
        self, engine: Engine, evidence: Evidence, stall: float, style: ProbeStyle, model: str
    ) -> None:
        super().__init__(engine.api, evidence, stall, style, model)
        self.engine = engine
        self.loaded: Loaded | None = None

    def knock(self, timeout: float = QUICK) -> Reply:
        """A question would load the model and keep it loaded, so the list comes first."""
        reply = self.api.request(self.engine.listing, timeout)
        self._note_service(reply)
        if self.evidence.service != "ready":
            return reply
        listed = self.engine.loaded(reply)
        self.loaded = next((m for m in listed or () if same_model(m.name, self.model)), None)
        if listed is None:
            self.note(obstacle=f"{self.engine.listing} gives no list of models: {reply}")
        elif not self.loaded:
            self._note_absence()
        elif self.loaded.loading:
            self.note(service="loading")
        return reply

    def watch(self, patience: float = 0) -> None:
        """An engine shows no counters."""

    def _request(self, question: Question, tokens: int) -> Answer:
        return self.engine.ask(self.loaded or Loaded(self.model), question, tokens, self.stall)

    def _note_absence(self) -> None:
        installed = self.engine.installed()
        if installed is None or any(same_model(name, self.model) for name in installed):
            self.note(service="asleep")
        else:
            self.note(obstacle=f"it has no model {self.model}, only: {', '.join(installed[:20])}")
