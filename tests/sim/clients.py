"""People and programs that use the server."""

import json
from http.client import HTTPException

from tests.sim import network
from tests.sim.process import Process
from tests.sim.scheduler import scheduler

ESSAY = "Write a very long essay on the history of bread."


def prompt_of(tokens):
    return "word" * (tokens - 2)


def chat(url, prompt=ESSAY, tokens=-1, *, timeout=None, key="", **more):
    """The last document of the reply. After `timeout` seconds it hangs up, and raises TimeoutError."""
    body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": tokens, **more}
    login = {"Authorization": f"Bearer {key}"} if key else {}
    connection = network.send(f"{url}/v1/chat/completions", body, login)
    deadline = None if timeout is None else scheduler.now + timeout
    if timeout is not None:
        scheduler.later(timeout, connection.close)
    try:
        response = connection.getresponse()
        text = response.read().decode()
    except HTTPException:
        text = ""
    if deadline is not None and scheduler.now >= deadline:
        raise TimeoutError
    if not text.endswith(("}", "[DONE]\n\n")) or response.status != 200:
        raise ConnectionError(text[-100:])
    return json.loads(text.removesuffix("data: [DONE]\n\n").rpartition("data: ")[2])


def get(url, path):
    return json.loads(network.send(url + path).getresponse().read())


def embed(url, text, model):
    response = network.send(f"{url}/v1/embeddings", {"input": text, "model": model}).getresponse()
    if response.status != 200:
        raise ConnectionError(response.read())
    return json.loads(response.read())["data"][0]["embedding"]


class Client:
    """It sends a request so many times, with a pause after each, and keeps what became of them."""

    def __init__(self, url, *args, times=1, pause=0, send=chat, **options):
        self.answers, self.failures = [], []

        def main():
            for _ in range(times):
                try:
                    self.answers.append(send(url, *args, **options))
                except OSError as error:
                    self.failures.append(error)
                    scheduler.sleep(1)
                scheduler.sleep(pause)

        self.process = Process(None, ["client"], main)

    def wait(self):
        self.process.wait()
        return self

    def stop(self):
        self.process.exit(0)
