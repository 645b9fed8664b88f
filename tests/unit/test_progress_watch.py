"""Builds from August 2026 answer /slots during a decode, so a hang is frozen counters.

The lab's builds block instead. This server plays the newer kind.
"""

import itertools
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from llamaops.agent.probe.api import Api
from llamaops.agent.probe.interview import Interview
from llamaops.agent.probe.judge import Evidence


@pytest.fixture
def interview():
    """Of a server that never answers a question. `state` maps a count of looks to its work."""
    servers = []

    def start(state):
        looks = itertools.count()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                requests, decodes, decoded = state(next(looks))
                slot = {"is_processing": True, "id_task": 1, "next_token": {"n_decoded": decoded}}
                metrics = (
                    f"llamacpp:n_decode_total {decodes}\nllamacpp:requests_deferred {requests}\n"
                )
                self.send_response(200)
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(
                        (json.dumps([slot]) if "slots" in self.path else metrics).encode()
                    )

            def do_POST(self):
                time.sleep(2)

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        api = Api(f"http://127.0.0.1:{servers[-1].server_port}")
        return Interview(api, Evidence(process="running", service="ready"), 0.6, "question")

    yield start
    for server in servers:
        server.shutdown()


@pytest.mark.parametrize(
    ("verdict", "state"),
    [
        ("wedged", lambda look: (1 + look, 50, 7)),  # only the queue grows
        ("wedged", lambda look: (0, 50, 7)),  # it seems idle, and takes up no work
        ("busy", lambda look: (1, 50 + look, 7)),
        ("busy", lambda look: (1, "1.23457e+06", look)),  # six digits hide the steps
        ("busy", lambda look: (min(look, 1), 50 + look, 7)),  # a user gets in ahead of the probe
        ("busy", lambda look: (0, 50 + look, 7)),  # and has just finished
    ],
)
def test_progress_and_not_an_unanswered_probe_tells_a_hang(interview, verdict, state):
    seen = interview(state)
    seen.watch()
    seen.quiz()
    assert seen.verdict.name == verdict
