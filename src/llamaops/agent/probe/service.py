"""What a server's replies say about its state. Pure."""

import re
from dataclasses import replace

from ..system.reply import Reply, number
from .judge import Evidence

_QUEUE_IS_FULL = re.compile(r"busy|queue|pending|too many|no slot|overload|capacity", re.IGNORECASE)


def after_props(evidence: Evidence, reply: Reply) -> Evidence:
    """Add what llama-server's /props says."""
    return replace(
        after_page(evidence, reply),
        kind="router" if reply.get("role") == "router" else evidence.kind,
        slots=int(number(reply.get("total_slots"))),
        context=int(number(reply.get("default_generation_settings", "n_ctx"))),
        most_models=int(number(reply.get("max_instances"))) or evidence.most_models,
        model_path=reply.text_at("model_path"),
    )


def after_page(evidence: Evidence, reply: Reply) -> Evidence:
    """Add the reply to a request that does not go through the server's queue."""
    if reply.trouble == "broken":
        return _closed(evidence, str(reply))
    if refused := _after_refusal(evidence, reply):
        return refused
    if reply.trouble:
        return replace(evidence, service="silent", detail=str(reply))
    is_asleep = reply.get("is_sleeping") is True
    return replace(evidence, service="asleep" if is_asleep else "ready", detail=str(reply))


def after_answer(evidence: Evidence, reply: Reply) -> Evidence:
    """Add the reply to a question. A llama-server that was ready, and now loads, has died."""
    after = _after_refusal(evidence, reply) or evidence
    if after.service == "loading" and evidence.service == "ready" and evidence.slots:
        return after_death(evidence)
    return after


def after_death(evidence: Evidence) -> Evidence:
    return _closed(evidence, "it died when it was asked a question, and is loading again")


def _after_refusal(evidence: Evidence, reply: Reply) -> Evidence | None:
    """Add a reply that turns a request away. Return None for any other reply."""
    if reply.trouble == "closed":
        return _closed(evidence, str(reply))
    if reply.trouble == "untrusted":
        return replace(evidence, obstacle=str(reply))
    if reply.status in (401, 403):
        return replace(evidence, service="unauthorized")
    if reply.status != 503:
        return None
    if _QUEUE_IS_FULL.search(reply.text):
        return replace(evidence, service="ready", activity="advancing")
    if "load" in reply.text.lower():
        return replace(evidence, service="loading", detail="the model does not finish loading")
    return replace(evidence, obstacle=f"the server is unavailable: {reply}")


def _closed(evidence: Evidence, detail: str) -> Evidence:
    return replace(evidence, service="closed", activity=None, detail=detail)
