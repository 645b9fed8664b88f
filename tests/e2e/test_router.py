"""The real router with the real MiniLM models. The chat model is the lookup model, which is quicker."""

import json
import threading
from contextlib import contextmanager

import openai
import pytest

from lab import control
from tests.e2e.harness import client_without_retries
from tests.support import CHECKOUT, write

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
BOTH = {"lab-small": "ok", "lab-embed": "ok"}
client = client_without_retries("s3cret")


def chat(model="lab-small"):
    return client.chat.completions.create(model=model, messages=FRANCE).choices[0].message.content


def embed(model="lab-embed"):
    return client.embeddings.create(model=model, input="A cat").data[0].embedding


def verdicts(result):
    return {it["profile"]: it["verdict"] for it in result["models"]}


def ports(lab):
    """Of the loaded models. Each new process has another."""
    listed = {it["id"]: it["status"] for it in lab.get("/models")["data"]}
    loaded = {name: it["args"] for name, it in listed.items() if it["value"] == "loaded"}
    return {name: args[args.index("--port") + 1] for name, args in loaded.items()}


@contextmanager
def steady_use(request):
    """Send a request again and again, and require that none fails."""
    ended, outcomes = threading.Event(), []

    def send():
        for _ in range(1000):
            try:
                outcomes.append(bool(request()))
            except openai.OpenAIError as error:
                outcomes.append(error)
            if ended.wait(0.5):
                return

    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    assert set(outcomes) == {True}


@pytest.fixture(scope="module")
def rag(lab):
    control.reset()
    profiles = lab.inv.path.parent / "profiles"
    for name in ("lab-embed", "lab-rerank", "lab-rag"):
        write(profiles / f"{name}.env", (CHECKOUT / f"inventory/profiles/{name}.env").read_text())
    lab.inv.profile("lab-small", "BATCH=256")
    lab.inv.profile("broken", "SPEC_TYPE=draft-mtp")
    write(profiles / "with-broken.env", "MODELS=lab-small,broken\n")
    write(profiles / "one-at-a-time.env", "MODELS=lab-small,lab-rerank\nMODELS_MAX=1\n")
    lab.inv.node |= {"llama_stall_seconds": 4, "llama_api_key_command": "echo s3cret"}
    lab.deploy_a_watchdog_to_run()
    assert verdicts(lab.inv.json("switch-profile", "lab-rag")) == BOTH
    return lab


def test_the_openai_client_uses_both_models_and_the_children_need_the_key(rag):
    assert "Paris" in chat()
    assert "Paris" in chat("qwen3.6")
    assert len(embed()) == 384
    for port in ports(rag).values():
        assert rag.node(f"curl -so /dev/null -w '%{{http_code}}' 127.0.0.1:{port}/props") == "401"


@pytest.mark.parametrize(
    ("fault", "broken", "verdict"),
    [
        ("garbage", "lab-embed", "garbage"),
        ("freeze", "lab-small", "wedged"),
        ("crash", "lab-embed", "down"),
    ],
)
def test_one_model_is_healed_while_the_other_serves(rag, fault, broken, verdict):
    (other,) = BOTH.keys() - {broken}
    before = ports(rag)
    with steady_use(chat if other == "lab-small" else embed):
        control.fault(fault, broken)
        if fault == "garbage":
            reply = client.embeddings.create(model=broken, input="A cat", encoding_format="float")
            assert set(reply.data[0].embedding) == {None}
        assert rag.run_the_watchdog_until("ended") == [("began", verdict), ("ended", "ok")]
    assert rag.last_remedy() == ("watchdog", "reload", "ok")
    assert rag.history()[-1]["profile"] == broken
    assert {name for name, port in ports(rag).items() if port == before[name]} == {other}


def test_a_member_that_cannot_load_then_rollbacks_and_a_reboot(rag):
    assert "broken" in rag.inv("switch-profile", "with-broken", code=3).err
    assert len(embed()) == 384
    assert rag.inv.json("rollback")["profile"] == "small"
    assert verdicts(rag.inv.json("rollback")) == BOTH
    assert verdicts(rag.inv.json("validate-reboot", "--reboot", "guest", "--yes")) == BOTH


def test_the_router_of_an_old_build_serves_both_models(rag):
    control.add_image("b8646")
    assert verdicts(rag.inv.json("upgrade", "--image", "llama-lab:b8646")) == BOTH
    assert "Paris" in chat("qwen3.6")
    rag.inv("rollback")


def test_with_room_for_one_model_the_watchdog_loads_no_other(rag):
    switched = rag.inv.json("switch-profile", "one-at-a-time")
    assert verdicts(switched) == {"lab-small": "ok", "lab-rerank": "ok"}
    body = {"model": "lab-rerank", "query": "Cats", "documents": ["Tax law", "Cats purr"]}
    ranked = json.loads(client.post("/rerank", body=body, cast_to=str))
    assert ranked["results"][0]["index"] == 1
    before = ports(rag)
    rag.node("for _ in $(seq 10); do systemctl start llama-gpu-watchdog.service; done")
    assert ports(rag) == before
    assert list(before) == ["lab-rerank"]
