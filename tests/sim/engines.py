"""Ollama, Docker Model Runner and LocalAI: their APIs, in front of simulated llama-servers.

Each has the models `chat` and `embed`. A request loads its model, and a model with a request open
cannot be unloaded.
"""

import itertools
import json
from collections import Counter
from datetime import UTC, datetime
from http.client import HTTPException
from signal import SIGKILL

from tests.sim import network
from tests.sim.docker import Container, Image
from tests.sim.llama_main import llama_server
from tests.sim.models import Model
from tests.sim.process import Process
from tests.sim.scheduler import Signal, scheduler

MODELS = ("chat", "embed")
KEEP_ALIVE = 300
_ports = itertools.count(40000)


class Engine:
    root = ""  # where its /v1 is

    def __init__(self, machine):
        self.machine, self.runners, self.loads = machine, {}, Counter()
        self.url, self.uses_gpu = f"http://127.0.0.1:{self.port}{self.root}", True
        self.can_load, self.gpu_share, self.load_seconds = True, 1, Model.load_seconds + 0.1
        machine.disk.write("/srv/models/model.gguf", Model(weights_mib=1000).file())
        machine.programs[self.program] = lambda *_: self._main()
        self._install()
        scheduler.sleep(1)

    def _install(self):
        docker = self.machine.docker
        mounts = {"/srv/models": "/srv/models"}
        container = Container(
            self.container, Image(), self.container, [], [self.program], {}, {}, mounts
        )
        docker.call(lambda: docker.start(docker.create(container)))

    def _main(self):
        self.process, self.runners = scheduler.process, {}
        network.listen(self.port, lambda it: it.respond(*self.route(it.path, it.json)))
        Signal().wait()

    def load(self, model, name):
        if model not in self.runners:
            port, device = next(_ports), "CUDA0" if self.uses_gpu else "none"
            args = (
                f"-m /srv/models/model.gguf --port {port} -np 1 -c 4096 --device {device}".split()
            )
            runner = Process(self.machine, ["runner"], lambda: llama_server(args, 9222))
            runner.port, runner.requests, runner.used = port, 0, scheduler.wall
            runner.name, runner.is_loading, self.runners[model] = name, True, runner
            self.loads[model] += 1
            scheduler.sleep(self.load_seconds)
            runner.is_loading = False
        return self.runners[model]

    def infer(self, model, body):
        if model not in MODELS:
            return 404, {"error": {"message": "model not found"}}
        if not self.can_load and model not in self.runners:
            return 500, {"error": "the runner cannot be started"}
        runner = self.load(model, body["model"])
        runner.requests += 1
        try:
            url = f"http://127.0.0.1:{runner.port}/v1/chat/completions"
            response = network.send(url, body).getresponse()
            return response.status, json.loads(response.read())
        except (OSError, HTTPException):
            return 500, {"error": {"message": "the runner has ended"}}
        finally:
            runner.requests, runner.used = runner.requests - 1, scheduler.wall

    def unload(self, model):
        if model not in self.runners or self.runners[model].requests:
            return False
        self.runners.pop(model).signal(SIGKILL)
        return True


class Ollama(Engine):
    program, port, chat_model = "ollama", 11434, "chat"

    def _install(self):
        self.machine.disk.write("/lib/systemd/system/ollama.service", "ExecStart=ollama serve\n")
        self.machine("systemctl", "start", "ollama")

    def route(self, path, body):
        model = body.get("model", "").removesuffix(":latest")
        match path:
            case "/api/version":
                return 200, {"version": "0.32.4"}
            case "/api/ps":
                while any(runner.is_loading for runner in self.runners.values()):
                    scheduler.sleep(1)
                return 200, {"models": [self._describe(*entry) for entry in self.runners.items()]}
            case "/api/show":
                return 200, {"capabilities": ["completion" if model == "chat" else "embedding"]}
            case "/api/generate" if body.get("keep_alive") == 0:
                return 200, {"done": True, "done_reason": "unload" if self.unload(model) else ""}
            case "/api/chat":
                return self._chat(model, body)
            case "/v1/chat/completions":
                return self.infer(model, body)
            case "/v1/models":
                return 200, {"data": [{"id": f"{name}:latest"} for name in MODELS]}
        return 404, b"404 page not found"

    def _chat(self, model, body):
        options = body["options"]
        if options.get("num_ctx", 0) != 4096:  # any other context size makes it load the model anew
            self.unload(model)
        status, reply = self.infer(model, body | {"max_tokens": options["num_predict"]})
        if status != 200:
            return status, reply
        choice, timings = reply["choices"][0], reply["timings"]
        return 200, {
            "message": choice["message"],
            "done_reason": choice["finish_reason"],
            "eval_count": timings["predicted_n"],
            "eval_duration": timings["predicted_ms"] * 1e6,
        }

    def _describe(self, model, runner):
        return {
            "name": f"{model}:latest",
            "expires_at": _time(runner.used + KEEP_ALIVE * 10**3),
            "size": 1064 * 2**20,
            "size_vram": round(runner.vram_mib * 2**20 * self.gpu_share),
            "context_length": 4096,
        }


class ModelRunner(Engine):
    program, container, port, root = "model-runner", "docker-model-runner", 12434, "/engines"
    chat_model, settings = "ai/chat", "the operator's"

    def route(self, path, body):
        match path:
            case "/api/ps":
                return 200, {"models": [{"name": f"ai/{it}:latest"} for it in self.runners]}
            case "/api/chat":  # with `think`, it replaces the model's stored settings
                if "think" in body and self.unload(_short(body["model"])):
                    self.settings = "only a thinking budget"
                status, reply = self.infer(_short(body["model"]), body | {"max_tokens": 32})
                return status, {"message": reply["choices"][0]["message"]}
            case "/engines/ps":
                return 200, [self._describe(*entry) for entry in self.runners.items()]
            case "/engines/v1/models":
                return 200, {"data": [{"id": f"ai/{model}:latest"} for model in MODELS]}
            case "/engines/v1/chat/completions":
                return self.infer(_short(body.get("model", "")), body)
            case "/engines/unload":
                return 200, {
                    "unloaded_runners": sum(self.unload(_short(it)) for it in body["models"])
                }
        return 404, b"not found"

    def _describe(self, model, runner):
        return {
            "model_name": runner.name,
            "mode": "embedding" if model == "embed" else "completion",
            "last_used": "0001-01-01T00:00:00Z" if runner.requests else _time(runner.used),
            **({"in_use": True} if runner.requests else {}),
        }


class LocalAI(Engine):
    program, container, port, chat_model = "local-ai", "local-ai", 8080, "chat"

    def route(self, path, body):
        match path:
            case "/api/ps":
                return 200, {"models": [{"name": f"{it}:latest"} for it in self.runners]}
            case "/api/chat" if body["model"] not in MODELS:  # it does not take :latest off
                return 404, {"error": "model not found"}
            case "/system":
                return 200, {"loaded_models": [{"id": name} for name in self.runners]}
            case "/v1/models":
                return 200, {"data": [{"id": name} for name in MODELS]}
            case "/v1/chat/completions":
                status, reply = self.infer(body.get("model", ""), body)
                for choice in reply.get("choices", []):
                    choice["finish_reason"] = "stop"  # before 4.5.6, even at the token limit
                return status, {key: value for key, value in reply.items() if key != "timings"}
            case "/backend/shutdown":
                return self._shut_down(body["model"])
        return 404, {"error": {"message": "not found"}}

    def _shut_down(self, model):
        for _ in range(30):
            if self.unload(model):
                return 200, {"message": "model stopped"}
            scheduler.sleep(1)
        return 500, {"error": {"message": "model is still busy"}}


def _short(name):
    return name.removeprefix("ai/").removesuffix(":latest")


def _time(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


ENGINES = {"ollama": Ollama, "model-runner": ModelRunner, "localai": LocalAI}
