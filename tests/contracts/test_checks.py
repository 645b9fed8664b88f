"""Each check gets the same result from the simulated llama-server as from the real one."""

import pytest

from llamaops.agent.bench import drift, text
from llamaops.agent.bench.stream import Stream
from llamaops.agent.client_checks.suite import CHECKS, Suite
from llamaops.agent.probe import log
from llamaops.agent.probe.instance import Instance
from llamaops.agent.probe.judge import Evidence
from llamaops.agent.probe.probe import Probe
from llamaops.agent.state.checks import losses
from tests.contracts.servers import STRICT, THINKER

slow = pytest.mark.full


def check(server, *names, kind="chat"):
    found = Evidence(checks_gpu=False, checks_speed=False, kind=kind)
    probe = Probe(Instance(server.api, found, stall=600))
    probe.look()
    chosen = [it for it in CHECKS[kind] if not names or {it.name, it.part} & set(names)]
    return Suite(probe, lambda: probe).run(chosen, before=())


@slow
def test_a_model_that_calls_tools_passes_all_but_the_image(server):
    results = check(server.start(model="tools"))
    others = [it.detail for it in results if it.result != "passed"]
    assert others == ["it does not think", "the server has no projector"]


@slow
def test_a_model_with_a_projector_sees(server):
    assert check(server.start(model="vision"), "image")[0].result == "passed"


def test_a_template_with_no_tools_says_so(server):
    assert {it.result for it in check(server.start(model="small"), "tools")} == {"absent"}


@pytest.mark.parametrize(
    ("model", "flags", "template", "part", "said"),
    [
        pytest.param(
            "tools", ["--skip-chat-parsing"], "", "call", "the call came as text", marks=slow
        ),
        pytest.param("tools", ["--no-jinja"], "", "call", "HTTP 500", marks=slow),
        ("sound", ["--no-cache-prompt", "-c", "8192"], "", "cache", "reuses 0 of"),
        pytest.param("small", [], THINKER, "plain", "answer is in reasoning_content", marks=slow),
        ("sound", [], STRICT, "late system message", "HTTP 400"),
    ],
    ids=["calls as text", "no jinja", "no cache", "all is reasoning", "late system message"],
)
def test_a_real_fault_is_found(server, model, flags, template, part, said):
    flags = [*flags, "--chat-template-file", server.file_of(template)] if template else flags
    (result,) = check(server.start(*flags, model=model), part)
    assert result.result in ("failed", "absent")
    assert said in result.detail


def test_other_pooling_gives_other_vectors(server):
    def vectors(pooling):
        server.start("--embeddings", "--pooling", pooling, model="embedding")
        results = check(server, kind="embedding")
        server.signal(9)
        return results

    first = vectors("mean")
    assert list(losses(first, vectors("mean"))) == []
    assert "cosine of" in next(losses(first, vectors("cls"))).detail


@slow
def test_a_code_word_is_recalled_and_enough_text_follows_to_time(server):
    turns = [{"role": "user", "content": text.prompt_with_code_word(0, 3000)}]
    body = {"messages": turns, "max_tokens": 32, "temperature": 0.7, "seed": 0, "stream": True}
    sample = Stream(server.start(model="tools").api, body, code_word=text.code_word(0)).run()
    # How long the answer is depends on the CPU's rounding. One that is too short has no speed.
    assert (sample.failure, sample.recalled, sample.speed > 0) == ("", True, True)


def test_a_server_does_not_drift_from_itself(server):
    api = server.start().api
    assert drift.between(drift.sample(api, 60), drift.sample(api, 60)) == pytest.approx(0, abs=1e-6)


def test_the_log_shows_a_conversation_that_is_read_again(server):
    server.start()
    for ending, caches in (("", True), (" And?", True), (" And then?", False)):
        server.chat("word " * 100 + ending, 2, cache_prompt=caches)
    server.wait_until(lambda: server.log.count("stop processing") == 3)
    first, cached, again = log.read(tuple(server.log.splitlines())).answers
    assert (first.seen, first.was_alone, first.read > 100) == (0, True, True)
    assert min(cached.seen, cached.kept, again.seen, again.kept) > 0.9
    assert cached.read < 0.1 * first.read < first.read < again.read
