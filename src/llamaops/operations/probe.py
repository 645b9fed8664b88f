"""`probe --url`: the node's probe, from this machine, at any OpenAI-compatible server."""

import os
import re
from dataclasses import replace
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from llamaops.agent.client_checks.suite import CHECKS, Suite
from llamaops.agent.errors import refusal
from llamaops.agent.probe import router
from llamaops.agent.probe.answers import is_right
from llamaops.agent.probe.api import QUICK_TIMEOUT, Api
from llamaops.agent.probe.checks import RightAnswer
from llamaops.agent.probe.health import Health
from llamaops.agent.probe.instance import Instance
from llamaops.agent.probe.judge import Evidence
from llamaops.agent.probe.probe import Check, Probe
from llamaops.agent.profile.recognise import recognise
from llamaops.agent.servers.engine_apis import Engine, LoadedModel, detect
from llamaops.agent.servers.engine_model import EngineModel
from llamaops.agent.servers.verify import combine
from llamaops.agent.state.settings import ProbeStyle
from llamaops.agent.system.urls import is_url

_SERVICES: dict[str, Literal["ready", "loading", "asleep"]] = {
    "loaded": "ready",
    "loading": "loading",
    "sleeping": "asleep",
}


def api_at(url: str) -> Api:
    return Api(_root(url), _api_key())


def probe_url(
    url: str, seconds: float, model: str, *, exact_ok: bool, full: bool = False
) -> Health:
    style: ProbeStyle = "exact-ok" if exact_ok else "question"
    evidence = Evidence(checks_gpu=False, checks_speed=False)
    instances = _instances(Instance(api_at(url), evidence, seconds, style, model=model))
    healths, results = [], []
    for instance in instances:
        check = RightAnswer() if isinstance(instance, EngineModel) else AnyKind()
        probe = Probe(replace(instance, profile=instance.model)).examine([check])
        if full and probe.verdict.name == "ok":
            suite = Suite(probe, partial(_if_it_still_answers, probe))
            results += suite.run(CHECKS[probe.kind], before=())
            probe = _asked_again(probe)
        healths.append(replace(Health.of(probe.evidence, instance.model), fix=""))
    return replace(combine(instances, healths), checks=tuple(results))


def _asked_again(probe: Probe) -> Probe:
    found = replace(probe.evidence, answers=(), checked=())
    return Probe(replace(probe.instance, found=found)).examine([RightAnswer()])


def _if_it_still_answers(probe: Probe) -> Probe | None:
    again = _asked_again(probe)
    return again if again.verdict.healthy else None


class AnyKind(Check):
    """A model whose kind is not known gives a right answer as one of the kinds.

    Reranking is tried before embedding, since a rerank model also gives vectors, which mean nothing.
    """

    def run(self, probe: Probe) -> None:
        before = probe.evidence
        probe.run(RightAnswer())
        last = probe.evidence.answers[-1]
        if before.kind != "chat" or is_right(last) or last.reply.trouble:
            return
        if not before.slots and last.reply.status == 200:
            return  # another engine would load a model
        for kind, field in (("rerank", "results"), ("embedding", "data")):
            other = Probe(replace(probe.instance, found=replace(before, kind=kind)))
            found = other.examine([RightAnswer()]).evidence
            if found.kind == kind and any(answer.reply.get(field) for answer in found.answers):
                probe.evidence = found
                return


def _instances(plain: Instance) -> list[Instance]:
    """Find out what kind of server this is, and list the models to ask. None is loaded for this."""
    quick = min(plain.stall, QUICK_TIMEOUT)
    whole = replace(plain, found=plain.look(plain.found, quick))
    if whole.found.service == "silent":
        return [plain]  # another kind of server may just not have that page
    if whole.found.kind == "router":
        return _router_models(whole)
    if Probe(whole).is_undecided and not whole.found.slots:
        root = Api(re.sub(r"/(engines(/[^/]+)?|api(/chat)?)$", "", plain.api.url), plain.api.key)
        if engine := detect(root, quick):
            return [_engine_model(engine, plain)]
    return [whole]


def _router_models(whole: Instance) -> list[Instance]:
    try:
        listed = router.models(whole.api)
    except router.ListingError as error:
        return [replace(whole, found=replace(whole.found, obstacle=str(error)))]
    chosen = [it for it in listed if whole.model in ("", it.name, *it.aliases)]
    if not chosen:
        hint = f"Choose from {', '.join(it.name for it in listed[:30])}."
        raise refusal("--model", f"the server has no model {whole.model}", hint)
    models = []
    for entry in chosen:
        kind = recognise(entry.args, {}).values.get("KIND", "chat")
        found = replace(whole.found, kind=kind, service=_SERVICES.get(entry.state, "unloaded"))
        models.append(replace(whole, found=found, name=entry.name, model=entry.name))
    return models


def _engine_model(engine: Engine, plain: Instance) -> EngineModel:
    name = plain.model or _sole_chat_model(engine)
    model = EngineModel(
        engine.api, plain.found, plain.stall, plain.style, model=name, engine=engine
    )
    model.found = model.look(plain.found) if name else replace(plain.found, service="unloaded")
    return model


def _sole_chat_model(engine: Engine) -> str:
    """Return the loaded chat model, or else the only installed one, or else an empty string."""
    loaded = engine.loaded(engine.api.request(engine.listing, QUICK_TIMEOUT)) or []
    names = [model.name for model in loaded if engine.chats(model)]
    if len(names) > 1:
        raise refusal(
            "--model", "is needed: several are loaded", f"Choose from {', '.join(names)}."
        )
    names = names or [name for name in engine.installed() or () if engine.chats(LoadedModel(name))]
    return names[0] if len(names) == 1 else ""


def _root(url: str) -> str:
    """Return a server's base address from any of the forms that clients are given."""
    url = url if "://" in url else f"http://{url}"
    if not is_url(url) or "@" in (parts := urlsplit(url)).netloc:
        hint = "Give one such as http://127.0.0.1:8089. An API key goes in LLAMA_API_KEY."
        raise refusal("--url", "needs a server's http or https address", hint)
    path = re.sub(r"(/health|/v1(/chat/completions|/models|/health)?)?/*$", "", parts.path, count=1)
    return f"{parts.scheme}://{parts.netloc}{path}"


def _api_key() -> str:
    key = os.environ.get("LLAMA_API_KEY", "").strip().partition(",")[0]
    if not re.fullmatch(r"[ -~]*", key):
        raise refusal(
            "LLAMA_API_KEY",
            "holds a character that is not printable ASCII",
            "Set it to the key alone.",
        )
    return key
