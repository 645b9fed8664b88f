"""Real faults that plain answers do not show, a real projector, and the manual's own check."""

import json

import pytest

from lab import control, layout
from tests.contracts.servers import STRICT, THINKER
from tests.e2e.manual import block
from tests.support import write

TEMPLATE = "/opt/llama/models/template.jinja"
WITH_TEMPLATE = "EXTRA_ARGS=--chat-template-file /models/template.jinja"


@pytest.fixture(scope="module")
def serving(lab):
    lab.inv.node["llama_stall_seconds"] = 300
    lab.inv.profile("small", "CTX=16384")
    return lab.serve()


def refusal_of(lab, profile, lines):
    lab.inv.profile(profile, lines)
    return lab.inv("switch-profile", profile, code=3).err


def test_a_lost_cache_and_a_strict_template_are_refused(serving):
    refused = refusal_of(serving, "small", "CTX=16384\nEXTRA_ARGS=--no-cache-prompt")
    assert "the check cache: the second turn reuses 0 of" in refused
    serving.node.put(TEMPLATE, STRICT)
    refused = refusal_of(serving, "small", f"CTX=16384\n{WITH_TEMPLATE}")
    assert (
        "the check content: a system message that is not first is refused: it got HTTP 400"
        in refused
    )


def test_an_own_check_replays_a_request_while_clients_are_held(serving):
    checks = serving.inv.path.parent / "checks"
    script = block("checks.md", "Your own checks", "sh").replace("'\"tool_calls\"'", "Paris")
    write(checks / "agent", script.replace("\n", "\r\n"))
    question = {"role": "user", "content": "What is the capital of France?"}
    write(checks / "agent.json", json.dumps({"messages": [question], "max_tokens": 9}))
    serving.inv.profile("small", "CTX=12288")
    assert "agent" in serving.inv("deploy").out.partition("passes ")[2]
    for file in checks.iterdir():
        file.unlink()
    serving.inv("deploy")


def test_the_clients_depth_is_read_from_the_real_log(serving):
    serving.chat("x" * 5000, 4).read()
    serving.run_the_watchdog()
    assert 5000 < serving.inv.json("status")["depths"][0]["clients"] < 5100
    deep = serving.inv.json("health", "--full", "--depth")["checks"][-1]
    assert (deep["name"], "does not recall" in deep["detail"]) == ("depth", True)


def test_other_vectors_are_refused(serving):
    embed = f"MODEL={layout.EMBED_MODEL}\nKIND=embedding"
    serving.inv.profile("embed", embed)
    serving.inv("switch-profile", "embed")
    refused = refusal_of(serving, "embed", f"{embed}\nEXTRA_ARGS=--pooling cls")
    assert "the check vectors: its vectors have a cosine of" in refused


def test_an_answer_that_is_all_reasoning_is_refused(serving):
    serving.inv.profile("chat", f"MODEL={layout.CHAT_MODEL}")
    serving.inv("switch-profile", "chat")
    serving.node.put(TEMPLATE, THINKER)
    refused = refusal_of(serving, "chat", f"MODEL={layout.CHAT_MODEL}\n{WITH_TEMPLATE}")
    assert "the check content: the whole answer is in reasoning_content: '" in refused


def test_a_model_with_a_projector_sees(serving):
    control.add_vision_model()
    projector = f"{layout.VISION_MODEL.partition(':')[0]}/{layout.PROJECTOR_FILE}"
    serving.inv.profile("vision", f"MODEL={layout.VISION_MODEL}\nMMPROJ=hf:{projector}")
    assert "image" in serving.inv("switch-profile", "vision").out.partition("passes ")[2]
