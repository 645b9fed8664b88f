"""Docker Model Runner and LocalAI: their HTTP APIs, in front of real llama-servers.

Each has two models, `chat` and `embed`, made of the file in /models. As in the real ones, a request
loads its model, and a model with a request open cannot be unloaded.
"""

import http.client
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar

FLAGS = {"chat": ["-np", "1"], "embed": ["--embeddings", "--pooling", "mean"]}
Reply = tuple[int, Any]


class Runner:
    def __init__(self, model: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (weights,) = Path("/models").glob("*.gguf")
        options = ["-m", str(weights), "--port", str(self.port), "-c", "2048", "--no-mmap"]
        self.process = subprocess.Popen(["/app/llama-server", *options, *FLAGS[model]])
        self.requests, self.last_used = 0, datetime.now(UTC)
        self.name = ""  # as the client that loaded it spelled it
        for _ in range(600):
            with suppress(OSError):
                if self.send("GET", "/health", None)[0] == 200:
                    return
            time.sleep(0.1)

    def send(self, method: str, path: str, body: object) -> Reply:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, body and json.dumps(body))  # type: ignore[arg-type]
        with connection.getresponse() as reply:
            return reply.status, json.load(reply)


class Engine(BaseHTTPRequestHandler):
    runners: ClassVar[dict[str, Runner]] = {}
    changing = threading.Lock()

    def route(self, body: dict[str, Any]) -> Reply:
        raise NotImplementedError

    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        status, document = self.route(body)
        with suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    do_POST = do_GET

    def infer(self, model: str, body: dict[str, Any]) -> Reply:
        if model not in FLAGS:
            return 404, {"error": {"message": "model not found"}}
        with self.changing:
            runner = self.runners[model] = self.runners.get(model) or Runner(model)
            runner.requests += 1
            runner.name = runner.name or body["model"]
        try:
            return runner.send("POST", self.path[self.path.index("/v1/") :], body)
        finally:
            with self.changing:
                runner.requests, runner.last_used = runner.requests - 1, datetime.now(UTC)

    def unload(self, model: str) -> bool:
        with self.changing:
            if model not in self.runners or self.runners[model].requests:
                return False
            process = self.runners.pop(model).process
            process.kill()
            process.wait()
            return True


class ModelRunner(Engine):
    def route(self, body: dict[str, Any]) -> Reply:
        match self.path.replace("/llama.cpp", ""):
            case "/":
                return 200, "Docker Model Runner is running"
            case "/api/ps":  # Ollama's page
                return 200, {"models": [{"name": f"ai/{it}:latest"} for it in list(self.runners)]}
            case "/engines/ps":
                return 200, [self._describe(*entry) for entry in list(self.runners.items())]
            case "/engines/v1/models":
                return 200, {"data": [{"id": f"ai/{model}:latest"} for model in FLAGS]}
            case "/engines/v1/chat/completions" | "/engines/v1/embeddings":
                return self.infer(self._short(body.get("model", "")), body)
            case "/engines/unload":
                models = FLAGS if body.get("all") else map(self._short, body.get("models", []))
                return 200, {"unloaded_runners": sum(map(self.unload, models))}
        return 404, "not found"

    @staticmethod
    def _short(name: str) -> str:
        return name.removeprefix("ai/").removesuffix(":latest")

    @staticmethod
    def _describe(model: str, runner: Runner) -> dict[str, object]:
        used = "0001-01-01T00:00:00Z" if runner.requests else runner.last_used.isoformat()
        return {
            "backend_name": "llama.cpp",
            "model_name": runner.name,
            "mode": "embedding" if model == "embed" else "completion",
            "last_used": used,
            **({"in_use": True} if runner.requests else {}),
        }


class LocalAI(Engine):
    def route(self, body: dict[str, Any]) -> Reply:
        model = body.get("model", "")
        match self.path:
            case "/healthz" | "/readyz":
                return 200, ""
            case "/api/ps":  # Ollama's page
                return 200, {"models": [{"name": f"{it}:latest"} for it in list(self.runners)]}
            case "/system":
                return 200, {"loaded_models": [{"id": name} for name in list(self.runners)]}
            case "/v1/models":
                return 200, {"data": [{"id": name} for name in FLAGS]}
            case "/v1/chat/completions" | "/v1/embeddings":
                body.pop("chat_template_kwargs", None)
                status, answer = self.infer(model, body)
                for choice in answer.get("choices", []):
                    choice["finish_reason"] = "stop"  # before 4.5.6, even at the token limit
                answer.pop("timings", None)  # llama-server's own; LocalAI gives `usage` alone
                return status, answer
            case "/backend/shutdown":
                return self._shut_down(model)
        return 404, {"error": {"message": "not found"}}

    def _shut_down(self, model: str) -> Reply:
        if model not in self.runners:
            return (404 if model else 400), {"error": {"message": "model not loaded"}}
        for _ in range(30):
            if self.unload(model):
                return 200, {"message": "model stopped"}
            time.sleep(1)
        return 500, {"error": {"message": "model is still busy"}}


def model_runner(_argv: list[str]) -> None:
    ThreadingHTTPServer(("127.0.0.1", 12434), ModelRunner).serve_forever()


def local_ai(_argv: list[str]) -> None:
    ThreadingHTTPServer(("127.0.0.1", 8080), LocalAI).serve_forever()
