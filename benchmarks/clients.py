"""Five clients of the `openai` package, which keep asking while something happens to the server."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import openai

from lab.layout import SERVER_PORT

MAX_REQUESTS = 10**4
QUESTION: dict[str, Any] = {
    "model": "qwen3.6",
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "temperature": 0,
    "max_tokens": 40,
    "extra_body": {"ignore_eos": True},
}


@dataclass
class Client:
    streams: bool
    keeps_alive: bool
    pause: float
    outcomes: Counter[str] = field(default_factory=Counter)  # right, wrong, cut or failed
    longest_gap: float = 0  # seconds between two right answers

    def run(self, retries: int, ended: threading.Event) -> None:
        api = self._connect(retries)
        last_right = time.monotonic()
        for _ in range(MAX_REQUESTS):
            outcome = self._ask(api)
            self.outcomes[outcome] += 1
            if outcome == "right":
                self.longest_gap = max(self.longest_gap, time.monotonic() - last_right)
                last_right = time.monotonic()
            if not self.keeps_alive:
                api.close()
                api = self._connect(retries)
            if ended.wait(self.pause):
                break
        api.close()

    def _connect(self, retries: int) -> openai.OpenAI:
        url = f"http://127.0.0.1:{SERVER_PORT}/v1"
        return openai.OpenAI(base_url=url, api_key="none", max_retries=retries)

    def _ask(self, api: openai.OpenAI) -> str:
        text, finish = "", None
        try:
            reply: Any = api.chat.completions.create(stream=self.streams, **QUESTION)
            for part in reply if self.streams else [reply]:
                for choice in part.choices:
                    text += (choice.delta if self.streams else choice.message).content or ""
                    finish = choice.finish_reason or finish
        except Exception:  # a stream that breaks raises the errors of the HTTP library
            return "cut" if text else "failed"
        return "cut" if not finish else "right" if "Paris" in text else "wrong"


@contextmanager
def asking(retries: int = openai.DEFAULT_MAX_RETRIES) -> Iterator[list[Client]]:
    clients = [Client(streams, keeps, 0.3) for streams in (False, True) for keeps in (False, True)]
    clients.append(Client(streams=False, keeps_alive=True, pause=0))
    ended = threading.Event()
    threads = [threading.Thread(target=it.run, args=(retries, ended)) for it in clients]
    for thread in threads:
        thread.start()
    try:
        time.sleep(1)
        yield clients
        time.sleep(1)
    finally:
        ended.set()
        for thread in threads:
            thread.join()


def total(clients: list[Client]) -> Counter[str]:
    return sum((client.outcomes for client in clients), Counter())
