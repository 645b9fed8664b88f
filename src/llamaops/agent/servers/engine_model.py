"""One model of another engine, which shows no counters and no progress."""

from dataclasses import dataclass, field, replace

from .. import clock
from ..clock import polling
from ..errors import Exit, Failure, Problem
from ..gpu.base import Card, Presence
from ..probe import service
from ..probe.api import QUICK_TIMEOUT, Api, Workload
from ..probe.instance import Instance, Use
from ..probe.judge import Evidence
from ..probe.questions import Answer, Question
from ..stack import foreign
from ..system import processes
from ..system.processes import Processes
from .engine_apis import Engine, LoadedModel, Ollama, same_model

IDLE_SHARE = 0.02  # of a core: below this, an engine computes nothing
MIN_GPU_SHARE = 0.5  # of a model's memory
UNLOAD_TIMEOUT = 15  # seconds for an unloaded model to leave the list


@dataclass
class EngineModel(Instance):
    engine: Engine = field(default_factory=lambda: Ollama(Api("")))
    restart: tuple[str, ...] = ()  # the command that restarts the engine
    is_local: bool = False  # the engine's processes are on this machine
    longest_request: float = 0  # seconds
    # From the last `look`.
    loaded: LoadedModel | None = None
    is_empty: bool = False  # the engine holds no model at all

    @property
    def unload_remedy(self) -> str:
        return "unload" if self.loaded else ""

    @property
    def client_api(self) -> Api:
        return replace(self.api, url=self.api.url + self.engine.openai)

    def look(self, evidence: Evidence, timeout: float = QUICK_TIMEOUT) -> Evidence:
        """Read the list of loaded models. A question would load this one."""
        engine = self.engine
        reply = self.api.request(engine.listing, timeout)
        if reply.trouble and foreign.was_stopped(self.restart):
            return replace(evidence, process="stopped", detail="the operator stopped the engine")
        if reply.trouble == "timeout":
            if engine.liveness and self.api.request(engine.liveness, timeout).status == 200:
                return replace(evidence, service="loading")
            detail = f"its list of models gives {reply}"
            return replace(evidence, service="silent", activity="stalled", detail=detail)
        evidence = service.after_page(evidence, reply)
        if evidence.service != "ready" or evidence.obstacle:
            return evidence
        listed = engine.loaded(reply)
        if listed is None:
            return replace(evidence, obstacle=f"{engine.listing} gives no list of models: {reply}")
        self.is_empty = not listed
        self.loaded = next((it for it in listed if same_model(it.name, self.model)), None)
        if not self.loaded:
            return self._when_not_loaded(evidence)
        if self.loaded.loading:
            return replace(evidence, service="loading")
        if evidence.checks_gpu and not self._is_mostly_on_the_cpu() and not self.processes():
            obstacle = f"no {engine.program} process runs here, so its GPU use cannot be checked"
            return replace(evidence, obstacle=obstacle)
        return replace(evidence, gpu_share=self.loaded.gpu_share)

    def ask(self, question: Question, tokens: int, stall: float, *, waits: bool) -> Answer:
        """Ask, and with `waits` ask again for up to the longest request, since a queue looks hung."""
        if not self.loaded:
            stall = max(stall, self.longest_request)  # the question loads it
        answer = self._ask_once(question, tokens, stall)
        if not waits or answer.stall or answer.reply.trouble != "timeout":
            return answer
        answer = self._ask_once(question, tokens, self.longest_request)
        if answer.stall or answer.reply.trouble != "timeout":
            return answer
        too_long = f"{self.longest_request:.0f} s, which is longer than any request may take"
        return replace(answer, stall=f"no answer for {too_long}")

    def workload(self, timeout: float) -> Workload | None:
        return None

    def use(self) -> Use:
        self.look(self.found)
        return Use(self.loaded.used, self.loaded.busy) if self.loaded else Use()

    def processes(self) -> Processes:
        return processes.named(self.engine.program) if self.is_local else Processes(())

    def presence(self, card: Card | None) -> Presence | None:
        if self.loaded and self._is_mostly_on_the_cpu():
            return Presence(
                None, False, f"{self.loaded.gpu_share:.0%} of {self.model} is on the GPU"
            )
        return self.gpu.presence(self.processes(), card)

    def unload(self) -> None:
        self.engine.unload(self.loaded.name if self.loaded else self.model)
        if not self.wait_until_unloaded(UNLOAD_TIMEOUT):
            hint = "Restart the engine."
            raise Failure(Exit.UNHEALTHY, Problem(self.model, "the engine did not unload it", hint))

    def wait_until_unloaded(self, seconds: float) -> bool:
        for _ in polling(seconds, 0.3):
            if replace(self, restart=()).look(Evidence()).service in (
                "unloaded",
                "closed",
                "loading",
            ):
                return True
        return False

    def pages(self) -> dict[str, str]:
        return {"loaded.json": self.api.request(self.engine.listing, 2).text}

    def _is_mostly_on_the_cpu(self) -> bool:
        share = self.loaded.gpu_share if self.loaded else None
        return share is not None and share < MIN_GPU_SHARE

    def _when_not_loaded(self, evidence: Evidence) -> Evidence:
        installed = self.engine.installed()
        if installed is None or any(same_model(name, self.model) for name in installed):
            return replace(evidence, service="unloaded")
        obstacle = f"it has no model {self.model}, only: {', '.join(installed[:20])}"
        return replace(evidence, obstacle=obstacle)

    def _ask_once(self, question: Question, tokens: int, timeout: float) -> Answer:
        """Ask. A timeout is a hang only if the engine computed nothing, and a queue otherwise."""
        spent = self.processes().cpu_seconds()
        answer = self.engine.ask(self.loaded or LoadedModel(self.model), question, tokens, timeout)
        if answer.reply.trouble != "timeout" or not (running := self.processes()):
            return answer
        loaded = running.bytes_loaded()
        clock.sleep(1)
        is_idle = 0 <= running.cpu_seconds() - spent < IDLE_SHARE * timeout
        if is_idle and running.bytes_loaded() < loaded + 2**20 and not self.gpu.load():
            return replace(answer, stall=f"it computed nothing, and gave {answer.reply}")
        return answer
