"""One adapter for each other engine: how to list, ask and unload its models, and how to restart it."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from .. import clock
from ..probe.api import QUICK_TIMEOUT, Api
from ..probe.questions import Answer, Question, ask
from ..state.settings import EngineName
from ..system.reply import Reply, items, number

UNLOAD_TIMEOUT = 40  # seconds; LocalAI waits 30 for a busy model


@dataclass(frozen=True)
class LoadedModel:
    name: str
    used: str | None = None  # changes with each request; None if the engine does not say
    busy: bool = False  # False also if the engine does not say
    loading: bool = False
    gpu_share: float | None = None  # of its memory; None if the engine does not say
    context: int = 0


@dataclass(frozen=True)
class Engine(ABC):
    api: Api

    port: ClassVar[int]
    program: ClassVar[str]  # the name of its process
    restart: ClassVar[tuple[str, ...]]
    listing: ClassVar[str]  # the page that lists loaded models, without loading any
    openai: ClassVar[str] = ""  # the prefix of its /v1 API
    options: ClassVar[dict[str, str]] = {}  # extra fields for each question
    liveness: ClassVar[str] = ""  # a page that answers even when a load blocks the listing

    @abstractmethod
    def loaded(self, listing: Reply) -> list[LoadedModel] | None:
        """List the loaded models that may be chat models.

        Return None if the reply is another program's.
        """

    @abstractmethod
    def unload(self, model: str) -> Reply:
        """Ask the engine to unload a model.

        Any engine can skip or defer this, so the caller confirms it.
        """

    def ask(self, model: LoadedModel, question: Question, tokens: int, timeout: float) -> Answer:
        api = Api(self.api.url + self.openai, self.api.key)
        return ask(api, question, tokens, timeout, model.name, **self.options)

    def chats(self, model: LoadedModel) -> bool:
        """Return whether a model is a chat model. This is used when the operator names none."""
        return True

    def installed(self) -> list[str] | None:
        models = self.api.request(f"{self.openai}/v1/models", QUICK_TIMEOUT)
        names = [str(model.get("id")) for model in items(models.get("data"))]
        return names if models.status == 200 else None


class Ollama(Engine):
    port, program, listing = 11434, "ollama", "/api/ps"
    restart = ("systemctl", "restart", "ollama")
    liveness = "/api/version"

    def loaded(self, listing: Reply) -> list[LoadedModel] | None:
        models = listing.get("models")
        found = [
            LoadedModel(
                str(model.get("name")),
                used=str(model.get("expires_at")),
                busy=_is_past(
                    str(model.get("expires_at"))
                ),  # only a request keeps it loaded past that time
                gpu_share=_gpu_share(model),
                context=int(number(model.get("context_length"))),
            )
            for model in items(models)
        ]
        return found if isinstance(models, list) else None

    def ask(self, model: LoadedModel, question: Question, tokens: int, timeout: float) -> Answer:
        """Ask through Ollama's own API, with the loaded context size, so that it does not reload the model.

        Log-probabilities are not requested, because NaN ones break its reply.
        """
        context = {"num_ctx": model.context} if model.context else {}
        body = {
            "model": model.name,
            "messages": [{"role": "user", "content": question.prompt}],
            "stream": False,
            "think": False,
            "options": {"num_predict": tokens, "temperature": 0, **context},
        }
        reply = self.api.request("/api/chat", timeout, body)
        content, thinking = (
            reply.text_at("message", "content"),
            reply.text_at("message", "thinking"),
        )
        seconds = number(reply.get("eval_duration")) / 1e9
        count = int(number(reply.get("eval_count")))
        speed = count / seconds if seconds else 0
        finish = reply.text_at("done_reason")
        return Answer(question, reply, content, thinking, finish, tokens=count, speed=speed)

    def unload(self, model: str) -> Reply:
        return self.api.request("/api/generate", UNLOAD_TIMEOUT, {"model": model, "keep_alive": 0})

    def chats(self, model: LoadedModel) -> bool:
        able = self.api.request("/api/show", QUICK_TIMEOUT, {"model": model.name}).get(
            "capabilities"
        )
        return not isinstance(able, list) or "completion" in able


class ModelRunner(Engine):
    port, program, listing, openai = 12434, "model-runner", "/engines/ps", "/engines"
    restart = ("docker", "restart", "docker-model-runner")

    def loaded(self, listing: Reply) -> list[LoadedModel] | None:
        runners = listing.get()
        found = [
            LoadedModel(
                str(runner.get("model_name")),
                used=str(runner.get("last_used")),
                busy=runner.get("in_use") is True,
                loading=runner.get("loading") is True,
            )
            for runner in items(runners)
            if runner.get("mode") == "completion"
        ]
        return found if isinstance(runners, list) else None

    def unload(self, model: str) -> Reply:
        """Unload one model by name. `all` would unload the others too, and erase their settings."""
        return self.api.request("/engines/unload", UNLOAD_TIMEOUT, {"models": [model]})


class LocalAI(Engine):
    port, program, listing = 8080, "local-ai", "/system"
    restart = ("docker", "restart", "local-ai")
    options: ClassVar = {"reasoning_effort": "none"}  # it does not read chat_template_kwargs

    def loaded(self, listing: Reply) -> list[LoadedModel] | None:
        document = listing.get()
        if not isinstance(document, dict) or "loaded_models" not in document:
            return None
        return [LoadedModel(str(model.get("id"))) for model in items(document["loaded_models"])]

    def unload(self, model: str) -> Reply:
        return self.api.request("/backend/shutdown", UNLOAD_TIMEOUT, {"model": model})

    def chats(self, model: LoadedModel) -> bool:
        """Guess from the name, since LocalAI's list does not give a model's kind."""
        return not re.search("embed|rerank|whisper|tts|diffusion", model.name, re.IGNORECASE)


ENGINES: dict[EngineName, type[Engine]] = {
    "ollama": Ollama,
    "model-runner": ModelRunner,
    "localai": LocalAI,
}


def defaults(name: EngineName) -> tuple[int, tuple[str, ...]]:
    """Return an engine's usual port, and the command that restarts it."""
    if name in ENGINES:
        return ENGINES[name].port, ENGINES[name].restart
    return 8080, ("systemctl", "restart", name)


def detect(api: Api, timeout: float) -> Engine | None:
    """Ollama comes last. The others imitate its API, and Model Runner takes a question there for settings."""
    engines = (kind(api) for kind in (ModelRunner, LocalAI, Ollama))
    return next((e for e in engines if e.loaded(api.request(e.listing, timeout)) is not None), None)


def same_model(one: str, other: str) -> bool:
    """Compare model names without the default registry, owner and tag, which engines add or leave out."""
    return _short_name(one) == _short_name(other)


def _short_name(name: str) -> str:
    defaults = r"^(docker\.io/|registry\.ollama\.ai/)?(ai/|library/)?|:latest$"
    return re.sub(r"^huggingface\.co/", "hf.co/", re.sub(defaults, "", name.lower()))


def _gpu_share(model: dict[str, Any]) -> float | None:
    if model.get("size_vram") == 0:
        return 0
    size, in_vram = number(model.get("size")), number(model.get("size_vram"))
    return min(in_vram / size, 1) if size and in_vram else None


def _is_past(time: str) -> bool:
    try:
        moment = datetime.fromisoformat(re.sub(r"\.\d+", "", time).replace("Z", "+00:00"))
        return (clock.now() - moment).total_seconds() > 1
    except (ValueError, TypeError):
        return False
