"""One model that can be asked: a server's only model, or one of several."""

from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from ..gpu.base import Card, Presence
from ..gpu.kind import Gpu
from ..stack.server import Container
from ..state.settings import ProbeStyle
from ..system.processes import Processes
from ..system.reply import Reply
from . import contention, log, service
from .api import QUICK_TIMEOUT, Api, Workload, without_texts
from .judge import Evidence
from .questions import Answer, Question

DEFAULT_BATCH = 2048  # llama-server's
LOG_LINES = 400
COMPUTING_STALLS = 5  # stall times that a computing server gets at least, with no sign of progress
HALF_SPEED_DEPTH = 4096  # tokens; a prompt can be read half as fast at this depth as at its start
MARGIN = 4  # on the time that a batch should take; and again if others take its cores


@dataclass(frozen=True)
class Use:
    """What a server that has no counters shows of a model's traffic."""

    mark: str | None = None  # changes with each request; None if the server does not say
    busy: bool = False


@dataclass
class Instance:
    """A model behind llama-server's API, or any OpenAI-compatible one.

    A server that is not up is one instance too, and `found` then says what is wrong.
    """

    api: Api
    found: Evidence  # what is known before a probe begins
    stall: float  # seconds with no progress, after which it counts as hung
    style: ProbeStyle = "question"
    name: str = ""  # empty for a server's only model
    model: str = ""  # its name in a request, if it needs one
    profile: str = ""
    container: Container | None = None  # None unless it is a llama-server on this machine
    gpu: Gpu = field(default_factory=Gpu)
    prompt_speed: float = 0  # when it was last healthy
    deployed_key: str = field(default="", repr=False)

    # The server's other models.
    group: str = ""  # the profile that names them all
    all_names: tuple[str, ...] = ("",)
    loaded_models: int = 1
    has_room: bool = True  # loading it would evict no other
    is_deployed: bool = True  # a router also lists the other models in its cache

    @property
    def unload_remedy(self) -> str:
        """Return what `unload` is called as a remedy, or "" if the model cannot be unloaded alone."""
        return ""

    @property
    def client_api(self) -> Api:
        """Return the OpenAI-compatible API by which clients reach the model."""
        return self.api

    def props(self) -> Reply:
        """A router gives a model's own page if it is named. Any other server ignores the name."""
        query = f"?{urlencode({'model': self.name, 'autoload': 'false'})}" if self.name else ""
        return self.api.request(f"/props{query}", QUICK_TIMEOUT)

    def load(self) -> None:
        """Begin to load the model. A server's only model is always loaded."""

    def unload(self) -> None:
        """End the model's process, and wait for that. Raise Failure if it stays."""

    def look(self, evidence: Evidence, timeout: float = QUICK_TIMEOUT) -> Evidence:
        """Read whether the server is up. /props wakes no model, and it tests the API key."""
        return service.after_props(evidence, self.api.request("/props", timeout))

    def ask(self, question: Question, tokens: int, stall: float, *, waits: bool) -> Answer | None:
        """Ask through the server's own API. Return None if it has only the usual one."""
        return None

    def workload(self, timeout: float) -> Workload | None:
        return self.api.workload(timeout)

    def use(self) -> Use:
        return Use()

    def pages(self) -> dict[str, str]:
        """Return what the server shows of its state, by file name, as evidence of an incident."""
        slots = without_texts(self.api.request("/slots", 2).text)
        return {"slots.json": slots, "metrics.txt": self.api.request("/metrics", 2).text}

    def processes(self) -> Processes:
        return self.container.processes() if self.container else Processes(())

    def siblings(self) -> Processes:
        """Return the processes of the server's other models."""
        return Processes(())

    def presence(self, card: Card | None) -> Presence | None:
        """Find out how much of the model is on the card."""
        if not self.container:
            return None
        presence = self.gpu.presence(self.processes(), card, self.container.cards_named)
        if presence.vram:
            return presence
        return replace(presence, admission=self.gpu.start_failure(self.container.start_log()))

    def read_log(self) -> log.Log:
        """Read the log. Where that shows no request, the slots show the latest one."""
        if not self.container:
            return log.Log()
        found = log.read(self.container.last_lines(LOG_LINES))
        may_sleep = self.container.number("--sleep-idle-seconds")  # reading the slots would wake it
        if found.last_task is not None or may_sleep:
            return found
        last_task = max((slot.task for slot in self.api.slots(1)), default=None)
        if last_task is None:
            return found
        return replace(found, last_task=last_task, last_step=str(last_task))

    def contention(self) -> contention.Contention:
        threads = self.container.number("-t", "--threads") if self.container else None
        return contention.sample(self.processes(), threads, self.gpu)

    def may_be_working(self, quiet_for: float, context: int) -> bool:
        """Return True if a silent server gets more time. It does while it computes, up to a limit.

        A prompt shows no progress within a batch. The limit is needed because a hang can keep the
        GPU busy too.
        """
        if not self.container:
            return False
        usage = self.contention()
        limit = max(COMPUTING_STALLS * self.stall, MARGIN * self._batch_time(context))
        if usage.lacks_cores:
            limit *= MARGIN
        return usage.may_be_computing and quiet_for < limit

    def _batch_time(self, context: int) -> float:
        """Estimate the seconds for one batch at the end of a full context."""
        if not self.container or not self.prompt_speed:
            return 0
        batch = self.container.number("-b", "--batch-size") or DEFAULT_BATCH
        depth = context or self.container.number("-c", "--ctx-size") or batch
        return min(batch, depth) / self.prompt_speed * (1 + depth / HALF_SPEED_DEPTH)
