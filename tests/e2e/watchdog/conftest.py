"""The watchdog is only ever run by its real timer here, at a shorter interval than the lab's."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from lab import control
from tests.support import eventually

QUICK = {"watchdog_interval": 2, "llama_stall_seconds": 8}
METRICS = "/var/lib/prometheus/node-exporter/llamaops.prom"
LOG = "/var/log/llama-gpu-watchdog.log"
ESSAY = "Write a very long essay on the history of bread."


class Watchdog:
    def __init__(self, lab, operator):
        self.lab, self.inv, self.node = lab, operator, lab.node
        self.pool, self.ended = ThreadPoolExecutor(8), False

    def deploy(self, profile="", **settings):
        """Deploy these settings and profile lines, and forget all that the watchdog has done."""
        self.inv.node |= QUICK | settings
        self.inv.profile("lab-small", f"BATCH=256\n{profile}")  # the stall time grows with it
        ran = self.inv("deploy", "--now", "--force")
        self.node(
            "systemctl stop llama-gpu-watchdog.timer llama-gpu-watchdog; cd /var/lib/llamaops; "
            "rm -rf incident* history* {.,/run/llamaops}/{restart-budget,incident,outbox,pause}.* "
            f"/srv/inbox.* {LOG}*; systemctl start llama-gpu-watchdog.timer"
        )
        return ran

    def passes(self, count=3):
        for _ in range(count):
            self.node(
                f"rm -f {METRICS}; timeout 120 sh -c 'until [ -e {METRICS} ]; do sleep 0.1; done'"
            )

    def await_line(self, text, file=LOG):
        """Waits on the node, so that the waiting is no rival for the CPU."""
        self.node(f"timeout 150 sh -c 'until grep -qs \"{text}\" {file}; do sleep 0.3; done'")

    def inbox(self):
        return self._lines("/srv/inbox.jsonl")

    def alerts(self):
        return [json.loads(request["body"]) for request in self.inbox() if request["body"]]

    def told(self):
        return [(alert["event"], alert["verdict"]) for alert in self.alerts()]

    def await_end(self):
        self.await_line("incident over", "/srv/inbox.jsonl")

    def remedies(self):
        entries = self._lines("/var/lib/llamaops/history.jsonl")
        return [
            (entry["action"], entry["outcome"])
            for entry in entries
            if entry["who"] == "watchdog" and entry["action"] != "incident"
        ]

    def log(self):
        return self.node(f"cat {LOG}", check=False)

    def chat(self, prompt, tokens, **more):
        with self.lab.chat(prompt, tokens, **more) as reply:
            return json.load(reply)

    def meanwhile(self, prompt, tokens, times=1, **more):
        """A client in the background, which a restart may cut off."""

        def client():
            for _ in range(times):
                with suppress(OSError, HTTPException):
                    if not self.ended:
                        self.chat(prompt, tokens, **more)

        return self.pool.submit(client)

    def await_busy(self):
        eventually(lambda: any(slot["is_processing"] for slot in self.lab.get("/slots")))

    def _lines(self, path):
        return [
            json.loads(line) for line in self.node(f"cat {path}", check=False).splitlines() if line
        ]


@pytest.fixture
def watchdog(lab, operator, request):
    """Not yet deployed with this test's settings."""
    yield from watched(lab, operator, request, "guarded", "deployed")


def watched(lab, operator, request, state, *as_good):
    if lab.state not in (state, *as_good):
        control.reset()
    lab.state, failures = state, request.session.testsfailed
    guard = Watchdog(lab, operator)
    yield guard
    guard.ended = True
    print(guard.log())
    guard.pool.shutdown(wait=False, cancel_futures=True)
    if request.session.testsfailed > failures:
        lab.spoil()
