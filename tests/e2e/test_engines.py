"""Guarding other engines. Ollama is the real program; the others are stand-ins before llama-server."""

import json

import pytest

from lab import control


def guard(lab, engine, model):
    control.engine(engine)
    lab.inv.node |= {
        "watchdog_engine": engine,
        "watchdog_models": [model],
        "watchdog_check_gpu": engine != "ollama",  # a CPU build
        # A dead Ollama is waited for this long. The stand-ins are only asked, maybe on a busy CPU.
        "llama_stall_seconds": 20 if engine == "ollama" else 240,
    }
    return lab.deploy_a_watchdog_to_run()


@pytest.fixture(scope="module")
def ollama(lab):
    control.reset()
    assert "llama-compose" not in guard(lab, "ollama", "chat").text
    return lab


def test_garbage_is_cured_by_unloading_the_model(ollama):
    control.fault("garbage")
    assert ollama.inv.json("health", code=1)["verdict"] == "garbage"
    assert ollama.run_the_watchdog_until("ended") == [("began", "garbage"), ("ended", "ok")]
    assert ollama.last_remedy() == ("watchdog", "unload", "ok")


def test_a_probe_makes_ollama_load_nothing_and_a_dead_ollama_is_started(ollama):
    lab = ollama
    load = json.dumps({"model": "chat", "options": {"num_ctx": 3072}})
    runner = "pgrep -f '[o]llama runner'"
    before = lab.node(f"curl -so /dev/null 127.0.0.1:11434/api/generate -d '{load}'; {runner}")
    assert (lab.inv.json("health")["verdict"], lab.node(runner)) == ("ok", before)

    lab.node("HOME=/root /opt/ollama/bin/ollama stop chat")
    lab.node.wait_until("! curl -s 127.0.0.1:11434/api/ps | grep -q chat")
    lab.run_the_watchdog()
    assert lab.inv.json("health")["verdict"] == "asleep"

    lab.node("systemctl kill -s KILL ollama")
    assert lab.run_the_watchdog_until("ended")[0] == ("began", "down")
    assert lab.last_remedy() == ("watchdog", "restart", "ok")


@pytest.mark.parametrize(("engine", "model"), [("model-runner", "ai/chat"), ("localai", "chat")])
def test_a_stand_in_is_guarded_and_found_on_the_card(ollama, engine, model):
    assert "a right answer, on the GPU" in guard(ollama, engine, model).out
