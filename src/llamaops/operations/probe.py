"""`probe --url`: the node's probe, from this machine, at any OpenAI-compatible server."""

import os
import re
from dataclasses import replace
from typing import Literal
from urllib.parse import urlsplit

from llamaops.agent.errors import refusal
from llamaops.agent.probe import router
from llamaops.agent.probe.answers import is_right
from llamaops.agent.probe.api import QUICK_TIMEOUT, Api
from llamaops.agent.probe.api_probe import ApiProbe
from llamaops.agent.probe.engine_api_probe import EngineApiProbe
from llamaops.agent.probe.engines import Engine, LoadedModel, detect
from llamaops.agent.probe.health import Health
from llamaops.agent.probe.judge import Evidence
from llamaops.agent.profile.recognise import recognise
from llamaops.agent.state.settings import ProbeStyle
from llamaops.agent.system.urls import is_url

_SERVICES: dict[str, Literal["ready", "loading", "asleep"]] = {
    "loaded": "ready",
    "loading": "loading",
    "sleeping": "asleep",
}


def api_at(url: str) -> Api:
    return Api(_root(url), _api_key())


def probe_url(url: str, seconds: float, model: str, *, exact_ok: bool) -> Health:
    api = api_at(url)
    style: ProbeStyle = "exact-ok" if exact_ok else "question"
    evidence, quick = Evidence(checks_gpu=False, checks_speed=False), min(seconds, QUICK_TIMEOUT)
    probe = ApiProbe(api, evidence, seconds, style, model)
    props = probe.check_ready(quick)
    if props.trouble == "timeout":
        probe.record(service=None)  # another kind of server may just not have that page
    elif probe.evidence.kind == "router":
        return replace(_probe_router(probe), fix="")
    elif probe.is_undecided and props.get("total_slots") is None:
        root = Api(re.sub(r"/(engines(/[^/]+)?|api(/chat)?)$", "", api.url), api.key)
        if engine := detect(root, quick):
            model = model or _sole_chat_model(engine)
            return replace(_probe_engine(engine, probe, model), fix="")
    probe = ask_by_kind(probe)
    return replace(Health.of(probe.evidence, probe.model), fix="")


def ask_by_kind(probe: ApiProbe) -> ApiProbe:
    """Ask a model whose kind is not known. If it does not chat, try it as the other kinds.

    Reranking comes first, since a rerank model also gives embeddings, which mean nothing.
    """
    before = probe.evidence
    probe.check_answer()
    answers = probe.evidence.answers
    if before.kind != "chat" or not answers or is_right(answers[-1]) or answers[-1].reply.trouble:
        return probe
    for kind, field in (("rerank", "results"), ("embedding", "data")):
        other = ApiProbe(
            probe.api, replace(before, kind=kind), probe.stall, probe.style, probe.model
        )
        if probe.slots or answers[-1].reply.status != 200:  # another engine would load a model
            other.check_answer()
        if other.evidence.kind == kind and any(
            it.reply.get(field) for it in other.evidence.answers
        ):
            return other
    return probe


def _probe_router(server: ApiProbe) -> Health:
    """Ask each loaded model, or the one that is named. No model is loaded for this."""
    listed = router.models(server.api) or []
    chosen = [it for it in listed if server.model in ("", it.name, *it.aliases)]
    if not chosen and listed:
        hint = f"Choose from {', '.join(it.name for it in listed[:30])}."
        raise refusal("--model", f"the server has no model {server.model}", hint)
    if not chosen:
        server.record(obstacle="the router lists no models")
    models = []
    for model in chosen:
        kind = recognise(model.args, {}).values.get("KIND", "chat")
        evidence = replace(
            server.evidence, kind=kind, service=_SERVICES.get(model.state, "unloaded")
        )
        probe = ApiProbe(server.api, evidence, server.stall, server.style, model.name)
        models.append(replace(Health.of(ask_by_kind(probe).evidence, model.name), fix=""))
    return Health.of(server.evidence).with_models(models)


def _probe_engine(engine: Engine, plain: ApiProbe, model: str) -> Health:
    probe = EngineApiProbe(engine, plain.evidence, plain.stall, plain.style, model)
    if model:
        probe.check_ready()
        probe.check_answer()
    else:
        probe.record(service="asleep")
    return probe.health()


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
