"""Real clients: Open WebUI through switches and a new key, and the counts of the `openai` package."""

import json
import os
import shlex
import subprocess
from contextlib import contextmanager

import openai
import pytest
import yaml

from lab import control, downloads, layout, machine
from tests.e2e.harness import client_without_retries
from tests.e2e.manual import block
from tests.support import write

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
NAME = "main"  # it sorts after the embedding model's


@pytest.fixture(scope="module")
def serving(lab):
    control.reset()
    lab.keys = write(lab.inv.path.parent / "secrets/lxc1004.key", "first\n")
    lab.inv.node |= {"llama_model_name": NAME, "llama_api_key_command": "cat secrets/lxc1004.key"}
    lab.inv.profile("large", "CTX=8192\nALIAS=another")
    write(lab.inv.path.parent / "profiles/rag.env", "MODELS=small,lab-embed\n")
    lab.inv("deploy")
    return lab


@contextmanager
def open_webui(folder):
    """With the variables of the manual's recipe. It runs beside the node, and not in it."""
    service = yaml.safe_load(block("clients.md", "Open WebUI", "yaml"))["services"]["open-webui"]
    env = {
        key: it.replace("127.0.0.1", layout.GUEST_ADDRESS)
        for key, it in service["environment"].items()
    }
    env |= {"OPENAI_API_KEY": "first", "DATA_DIR": str(folder), "PATH": os.defpath}
    env |= {"OFFLINE_MODE": "true", "RAG_EMBEDDING_ENGINE": "openai"}  # it has no model of its own
    serve = f"import open_webui; open_webui.serve('127.0.0.1', {env['PORT']})"
    argv = [*machine.on_its_network(), downloads.open_webui(), "-c", serve]
    with subprocess.Popen(argv, env=env, cwd=folder) as process:
        try:
            yield f"http://127.0.0.1:{env['PORT']}"
        finally:
            process.kill()


def test_open_webui_chats_through_switches_and_a_new_key(serving, tmp_path):
    def call(path, body=None):
        data = f"--json {shlex.quote(json.dumps(body))}" if body else ""
        return json.loads(serving.pve(f"curl -sS --fail-with-body {login} {data} {address}{path}"))

    def chat():
        assert call("/api/models?refresh=true")["data"][0]["id"] == NAME
        reply = call("/api/chat/completions", {"model": NAME, "messages": FRANCE})
        assert "Paris" in reply["choices"][0]["message"]["content"]

    with open_webui(tmp_path) as address:
        serving.pve.wait_until(f"curl -fs {address}/health")
        login, admin = "", {"name": "admin", "email": "admin@example.com", "password": "sesame"}
        login = f"--oauth2-bearer {call('/api/v1/auths/signup', admin)['token']}"
        chat()
        for profile in ("large", "rag"):
            serving.inv("switch-profile", profile)
            chat()

        serving.keys.write_text("first\nsecond\n")
        serving.inv("deploy")
        chat()
        call("/openai/config/update", call("/openai/config") | {"OPENAI_API_KEYS": ["second"]})
        serving.keys.write_text("second\n")
        serving.inv("deploy")
        chat()


def test_the_usage_agrees_with_the_clients_own_counts(serving):
    def usage():
        rows = serving.inv.json("history", "--usage")["usage"]
        fields = ("requests", "prompt_tokens", "completion_tokens", "errors", "cancelled")
        return {
            (model, name): sum(it[name] for it in rows if it["model"] == model)
            for model in ("small", "lab-embed")
            for name in fields
        }

    serving.inv("switch-profile", "rag")
    client = client_without_retries(serving.keys.read_text().split()[-1])
    ask, before = client.chat.completions.create, usage()
    chats = [ask(model=NAME, messages=FRANCE, max_tokens=2 + it % 9).usage for it in range(120)]
    serving.inv("health")
    options = {"stream": True, "stream_options": {"include_usage": True}}
    chats += [list(ask(model=NAME, messages=FRANCE, **options))[-1].usage for _ in range(5)]
    texts = [
        client.embeddings.create(model="lab-embed", input="A cat " * it).usage for it in (1, 9)
    ]
    with pytest.raises(openai.BadRequestError, match="context size"):
        ask(model=NAME, messages=[{"role": "user", "content": "word " * 5000}])
    serving.inv("stop", "--for", "1s")
    serving.node.wait_until("systemctl start llama-gpu-watchdog; curl -fs 127.0.0.1:8089/health")

    assert serving.last_remedy() == ("watchdog", "start", "ok")
    added = {key: count - before[key] for key, count in usage().items()}
    assert {key: count for key, count in added.items() if count} == {
        ("small", "requests"): len(chats) + 1,
        ("small", "prompt_tokens"): sum(it.prompt_tokens for it in chats),
        ("small", "completion_tokens"): sum(it.completion_tokens for it in chats),
        ("small", "errors"): 1,
        ("lab-embed", "requests"): len(texts),
        ("lab-embed", "prompt_tokens"): sum(it.prompt_tokens for it in texts),
    }
