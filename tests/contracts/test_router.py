"""The same cases against the simulated router and the real one."""

import itertools
from signal import SIGKILL

import pytest

from llamaops.agent.probe import retrieval, router
from llamaops.agent.probe.answers import is_right
from llamaops.agent.probe.api import Api
from llamaops.agent.probe.questions import Question
from llamaops.agent.profile.recognise import recognise
from tests.contracts.servers import TIMEOUT


def states(server):
    return {it.name: it.state for it in router.models(server.api)}


def load(server, name):
    assert router.load(server.api, name).status == 200
    server.wait_until(lambda: states(server)[name] == "loaded")
    return next(it for it in router.models(server.api) if it.name == name)


def ask(api, kind, model="", query="Who painted the Mona Lisa?"):
    passages = tuple(retrieval.PASSAGES.values())
    question = Question(query, retrieval.PASSAGES[query], kind=kind, passages=passages)
    body = retrieval.request_body(question, model)
    return retrieval.read_answer(question, api.request(retrieval.PATHS[kind], TIMEOUT, body))


def child_api(model):
    return Api(f"http://127.0.0.1:{recognise(model.args, {}).values['PORT']}")


def test_each_kind_answers_its_own_requests(server):
    server.start_router(3)
    props = server.get("/props")
    assert (props.get("role"), props.get("max_instances")) == ("router", 3)
    assert list(states(server)) == sorted(states(server))
    assert server.chat("Hello", 1).status == 400
    assert server.chat("Hello", 1, model="old-name").status == 200
    for kind, query in itertools.product(retrieval.PATHS, retrieval.PASSAGES):
        assert is_right(ask(server.api, kind, kind, query))
    assert server.chat("Hello", 1, model="embedding").status == 500
    assert ask(server.api, "embedding", "chat").reply.status == 501
    assert ask(server.api, "rerank", "embedding").reply.status == 501
    assert ask(server.api, "embedding", "rerank").content == "no passage is best"

    (listed,) = (it for it in router.models(server.api) if it.name == "embedding")
    assert recognise(listed.args, {}).values["KIND"] == "embedding"
    work = child_api(listed).workload(TIMEOUT)
    assert (work.generated, work.decodes > 0) == (0, True)
    assert (work.counters["prompt_tokens_total"] > 0) == server.is_release


def test_a_request_to_a_childs_port_leaves_the_order_of_eviction_alone(server):
    server.start_router(2)
    oldest = load(server, "embedding")
    load(server, "chat")
    assert is_right(ask(child_api(oldest), "embedding"))
    load(server, "rerank")
    assert states(server) == {"chat": "loaded", "embedding": "unloaded", "rerank": "loaded"}


def test_a_killed_child_stays_dead_behind_a_healthy_health(server):
    server.start_router(1)
    child = child_api(load(server, "chat"))
    port = child.url.rpartition(":")[2]
    server.wait_until(lambda: f"[{port:>5}] " in server.log)
    server.signal_its_child(SIGKILL)
    server.wait_until(lambda: not child.request("/health", TIMEOUT).status)
    assert server.get("/health").status == 200
    # The real router sometimes misses the end of a child, and lists it until it is unloaded.
    router.unload(server.api, "chat")
    server.wait_until(lambda: states(server)["chat"] == "unloaded")
    assert not child.request("/health", TIMEOUT).status


@pytest.mark.parametrize("build", ["b9222"])
def test_unloading_a_child_whose_end_was_missed_stops_the_next_child_and_no_other(server):
    server.start_router(1)
    load(server, "embedding")
    server.kill_its_child_unnoticed()
    assert states(server)["embedding"] != "unloaded"
    for order in (router.unload, router.load):
        assert order(server.api, "embedding").status == 200
        server.wait_until(lambda: states(server)["embedding"] == "unloaded")
    assert is_right(ask(child_api(load(server, "embedding")), "embedding"))
