"""`probe --url`: the node's probe, from this machine, at any OpenAI-compatible server."""

import os
import re
from urllib.parse import urlsplit

from llamaops.agent.errors import refusal
from llamaops.agent.probe.api import Api
from llamaops.agent.probe.health import Health
from llamaops.agent.probe.interview import QUICK, Interview
from llamaops.agent.probe.verdict import Evidence
from llamaops.agent.settings import ProbeStyle


def probe_url(url: str, timeout: str, model: str, *, exact_ok: bool) -> Health:
    api, seconds = Api(_root(url), _api_key()), _seconds(timeout)
    style: ProbeStyle = "exact-ok" if exact_ok else "question"
    interview = Interview(api, Evidence(answer_only=True), seconds, style, model)
    if interview.knock(min(seconds, QUICK)).trouble == "timeout":
        interview.note(service=None)  # another kind of server may just not have that page
    interview.quiz()
    return Health.of(interview.evidence)


def _root(url: str) -> str:
    """Takes the address in any of the forms that clients are given."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", url) or "@" in parts.netloc:
        hint = "Give one such as http://127.0.0.1:8089. An API key goes in LLAMA_API_KEY."
        raise refusal("--url", "needs a server's http or https address", hint)
    path = re.sub(r"(/health|/v1(/chat/completions|/models|/health)?)?/*$", "", parts.path, count=1)
    return f"{parts.scheme}://{parts.netloc}{path}"


def _seconds(timeout: str) -> float:
    if not re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,6}", timeout) or not float(timeout):
        raise refusal("--timeout", f"cannot be {timeout}", "Give a number of seconds above 0.")
    return float(timeout)


def _api_key() -> str:
    key = os.environ.get("LLAMA_API_KEY", "").strip().partition(",")[0]
    if not re.fullmatch(r"[ -~]*", key):
        raise refusal(
            "LLAMA_API_KEY", "holds more than printable ASCII", "Set it to the key alone."
        )
    return key
