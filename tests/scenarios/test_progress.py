"""Telling a hang from a queue, against servers that misbehave on purpose.

Builds from August 2026 answer /slots during a decode, so there a hang shows as frozen counters.
"""

import itertools
import json

import pytest

from llamaops.agent.probe.api import Api
from llamaops.agent.probe.checks import Idle, RightAnswer
from llamaops.agent.probe.instance import Instance
from llamaops.agent.probe.judge import Evidence
from llamaops.agent.probe.probe import Probe
from tests.sim.world import URL
from tests.unit.servers import capital, completion


@pytest.mark.parametrize(
    ("verdict", "state"),
    [
        ("wedged", lambda look: (1 + look, 50, 7)),  # only the queue grows
        ("wedged", lambda look: (0, 50, 7)),  # it seems idle, and takes up no work
        ("busy", lambda look: (1, 50 + look, 7)),
        ("busy", lambda look: (1, "1.23457e+06", look)),  # six digits hide the steps
        (
            "busy",
            lambda look: (2 * min(look, 1), 50 + look, 7),
        ),  # a user gets in ahead of the probe
        ("busy", lambda look: (0, 50 + look, 7)),  # and has just finished
    ],
)
def test_progress_and_not_an_unanswered_probe_tells_a_hang(world, verdict, state):
    """The server never answers a question. `state` maps a count of looks to its work."""
    looks = itertools.count()

    def reply(exchange):
        requests, decodes, decoded = state(next(looks))
        if exchange.path == "/slots":
            slot = {"is_processing": True, "id_task": 1, "next_token": {"n_decoded": decoded}}
            exchange.respond(200, [slot])
        elif exchange.path == "/metrics":
            text = f"llamacpp:n_decode_total {decodes}\nllamacpp:requests_deferred {requests}\n"
            exchange.respond(200, text.encode())

    world.serve(reply)
    model = Instance(Api(URL), Evidence(process="running", service="ready"), 120)
    seen = Probe(model).examine([Idle(), RightAnswer()])
    assert seen.verdict.name == verdict


def test_a_keep_alive_is_no_progress_in_a_benchmark(world, inv):
    def reply(exchange):
        if exchange.path != "/v1/chat/completions":
            return exchange.respond(404, {})
        if not exchange.json.get("stream"):
            return exchange.respond(200, json.loads(completion(capital(exchange.json))))
        exchange.begin(200)
        for _ in range(1000):
            world.wait(1)
            exchange.write(b": ping\n\n")
        return exchange.end()

    world.serve(reply)
    (level,) = inv.json("bench", "--url", URL, "--cases", "short", "--runs", "1", code=1)["levels"]
    assert (level["failures"], level["generation"]) == (["no sign of progress for 300 s"], None)
