"""`probe --url`: the node's probe, from this machine, at any OpenAI-compatible server."""

import os
import re
from dataclasses import replace
from urllib.parse import urlsplit

from llamaops.agent.errors import refusal
from llamaops.agent.probe.api import QUICK_TIMEOUT, Api
from llamaops.agent.probe.api_probe import ApiProbe
from llamaops.agent.probe.engine_api_probe import EngineApiProbe
from llamaops.agent.probe.engines import Engine, LoadedModel, detect
from llamaops.agent.probe.health import Health
from llamaops.agent.probe.judge import Evidence
from llamaops.agent.state.settings import ProbeStyle
from llamaops.agent.system.urls import is_url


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
    elif probe.is_undecided and props.get("total_slots") is None:
        root = Api(re.sub(r"/(engines(/[^/]+)?|api(/chat)?)$", "", api.url), api.key)
        if engine := detect(root, quick):
            model = model or _sole_chat_model(engine)
            return replace(_probe_engine(engine, probe, model), fix="")
    probe.check_answer()
    return replace(Health.of(probe.evidence, probe.model), fix="")


def _probe_engine(engine: Engine, plain: ApiProbe, model: str) -> Health:
    probe = EngineApiProbe(engine, plain.evidence, plain.stall, plain.style, model)
    if model:
        probe.check_ready()
        probe.check_answer()
        probe.try_loading()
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
