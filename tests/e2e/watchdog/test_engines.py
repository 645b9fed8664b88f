"""Other engines. Ollama is the real program; the other two are stand-ins before llama-server."""

import json
import subprocess

import pytest

from lab import control, layout
from tests.e2e.watchdog.conftest import watched
from tests.support import inv

ENGINES = {
    "ollama": (11434, "chat", "/v1"),
    "model-runner": (12434, "ai/chat", "/engines/v1"),
    "localai": (8080, "chat", "/v1"),
}


class Engine:
    def __init__(self, watchdog, name):
        self.watchdog, self.node, self.name = watchdog, watchdog.node, name
        self.port, self.model, self.root = ENGINES[name]
        self.settings = {
            "watchdog_engine": name,
            "watchdog_models": [self.model],
            "watchdog_check_gpu": name != "ollama",  # a CPU build
            "watchdog_probe_interval": 5 if name == "localai" else 1800,  # it shows no traffic
        }

    def guard(self, **settings):
        return self.watchdog.deploy(**self.settings | settings)

    def curl(self, body, path="chat/completions", patience=120):
        url = f"127.0.0.1:{self.port}{self.root}/{path}"
        return f"curl -s -m {patience} {url} -d '{json.dumps(body)}'"

    def chat(self, tokens, patience=120, **more):
        messages = [{"role": "user", "content": "Count from one to a thousand: one, two, three,"}]
        body = {"model": self.model, "messages": messages, "max_tokens": tokens, "temperature": 0}
        return self.node(self.curl(body | more, patience=patience), check=False)

    def runner(self, pattern):
        return self.node(f"pgrep -f '[{pattern[0]}]{pattern[1:]}' | head -1", check=False).strip()

    def probe(self, *words):
        """`probe --url` from this machine, through a tunnel to the guest's loopback."""
        forward = f"127.0.0.1:18090:127.0.0.1:{self.port}"
        argv = ["ssh", "-F", layout.SSH_CONFIG, "-L", forward, "lxc1004", "echo; cat"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tunnel:
            tunnel.stdout.readline()
            url = f"http://127.0.0.1:18090{self.root}"
            return inv("probe", "--url", url, "--json", *words, code=None).json


@pytest.fixture
def watchdog(lab, operator, request):
    yield from watched(lab, operator, request, "no stack")


@pytest.fixture
def engine(watchdog, request):
    watchdog.node(
        "systemctl stop llama-gpu-watchdog.timer llama-gpu-watchdog ollama; "
        "docker rm -f docker-model-runner local-ai; rm -rf /run/llamaops",
        check=False,
    )
    control.engine(request.param)
    return Engine(watchdog, request.param)


every_engine = pytest.mark.parametrize("engine", ENGINES, indirect=True)


@every_engine
def test_garbage_is_cured_by_unloading_that_model_alone(watchdog, engine):
    assert "llama-compose" not in engine.guard().text
    assert not watchdog.node("ls /opt/llama", check=False)
    assert engine.probe()["verdict"] == "ok"
    assert "has no model" in engine.probe("--model", "tpyo")["reason"]
    embedder = engine.runner("--embeddings")
    assert bool(embedder) is (engine.name != "ollama")

    watchdog.inv("watchdog.pause")
    watchdog.lab.fault("garbage")
    assert engine.probe()["verdict"] == "garbage"
    watchdog.inv("watchdog.resume")
    watchdog.await_end()
    assert watchdog.told() == [("began", "garbage"), ("ended", "ok")]
    assert watchdog.remedies() == [("unload", "ok")]
    assert watchdog.inv("health", "--json").json["verdict"] == "ok"
    assert engine.runner("--embeddings") == embedder


@pytest.mark.parametrize("engine", ["model-runner", "localai"], indirect=True)
def test_a_hang_that_unloading_cannot_end_is_restarted(watchdog, engine):
    container = "local-ai" if engine.name == "localai" else "docker-model-runner"
    own = ["sh", "-c", f"touch /run/own-command; docker restart {container}"]
    engine.guard(watchdog_restart_command=own, watchdog_longest_request=10)
    watchdog.lab.fault("wedge")
    if engine.name == "localai":  # it goes on computing, as in a hang with the GPU at full load
        embed = engine.curl({"model": "embed", "input": "a b c " * 100}, "embeddings")
        watchdog.node.put("/run/embed", f"for i in $(seq 300); do {embed} || break; done")
        watchdog.node("systemd-run --collect sh /run/embed")
    engine.chat(5, patience=1)
    watchdog.await_end()
    assert watchdog.told() == [("began", "wedged"), ("ended", "ok")]
    assert watchdog.remedies() == [("unload", "failed"), ("restart", "ok")]
    expected = "longer than any request" if engine.name == "localai" else "computed nothing"
    assert expected in watchdog.alerts()[0]["reason"]
    watchdog.node("rm /run/own-command")


@pytest.mark.parametrize("engine", ["ollama"], indirect=True)
def test_ollama_is_not_harmed_and_is_restarted_when_it_hangs_or_dies(watchdog, engine):
    refused = {**engine.settings, "watchdog_check_gpu": True}
    watchdog.inv.node |= refused
    assert "cpu-fallback" in watchdog.inv("deploy", code=2).err
    engine.guard(llama_stall_seconds=3, watchdog_probe_interval=3)
    assert "only guards" in watchdog.inv("restart", code=2).err

    load = {"model": "chat", "options": {"num_ctx": 3072}}
    watchdog.node(f"curl -s 127.0.0.1:11434/api/generate -d '{json.dumps(load)}'")
    runner = engine.runner("ollama runner")
    watchdog.passes(3)
    assert engine.runner("ollama runner") == runner, "a probe made it load the model anew"

    story = {
        "model": "chat",
        "raw": True,
        "stream": False,
        "prompt": "One two three four five six seven, and " * 8,
    }
    story["options"] = {"num_ctx": 3072, "num_predict": 900, "temperature": 0, "repeat_penalty": 1}
    told = json.loads(
        watchdog.node(f"curl -s 127.0.0.1:11434/api/generate -d '{json.dumps(story)}'")
    )
    assert told["eval_count"] == 900, "long enough to keep a probe waiting past the stall time"
    watchdog.inv("watchdog.pause")
    watchdog.passes(1)
    watchdog.node("HOME=/root /opt/ollama/bin/ollama stop chat")
    watchdog.inv("watchdog.resume")
    watchdog.passes(3)
    assert watchdog.inv("health", "--json").json["verdict"] == "asleep"
    watchdog.node("systemctl stop ollama")
    watchdog.passes(2)
    assert watchdog.inv("health", "--json", code=1).json["verdict"] == "stopped"
    assert (watchdog.told(), watchdog.remedies()) == ([], [])

    watchdog.node("systemctl start ollama; sleep 1; systemctl kill -s KILL ollama")
    watchdog.await_end()
    assert (watchdog.told()[0], watchdog.remedies()) == (("began", "down"), [("restart", "ok")])

    # Ollama replaces a runner that hangs by itself, so all of it is frozen.
    watchdog.node("rm /srv/inbox.jsonl; systemctl kill -s STOP ollama")
    watchdog.await_end()
    assert watchdog.told() == [("began", "wedged"), ("ended", "asleep")]
    engine.chat(1)
    assert watchdog.inv("health", "--json").json["verdict"] == "ok"
