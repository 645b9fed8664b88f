"""llama-server's HTTP API."""

import json
import operator

from tests.sim.llama_engine import Request
from tests.sim.models import embed, tokenize
from tests.sim.scheduler import scheduler

PUBLIC = ("/health", "/v1/models")
ANSWERS_DURING_A_BATCH = 11000  # the first build whose /slots and /metrics do not wait for one
QUIET_SECONDS = 1
COUNTERS = (
    "prompt_tokens_total",
    "prompt_seconds_total",
    "tokens_predicted_total",
    "n_decode_total",
)


class Api:
    def __init__(self, options, keys, build):
        self.options, self.keys, self.build = options, keys, build
        self.engine, self.model_path = None, ""
        self.is_overrun = False  # queued requests hold every HTTP thread, so /props goes unanswered

    def __call__(self, exchange):
        key = exchange.request_headers.get("Authorization", "").removeprefix("Bearer ")
        if not self.engine:
            return _refuse(exchange, 503, "Loading model")
        if self.keys and key not in self.keys and exchange.path not in PUBLIC:
            return _refuse(exchange, 401, "Invalid API Key")
        match exchange.path:
            case "/health":
                return exchange.respond(200, {"status": "ok"})
            case "/v1/models":
                unnamed = self.options.get("-hf") or self.model_path.rpartition("/")[2]
                name = min(self.options.get("--alias", unnamed).split(","))
                return exchange.respond(200, {"data": [{"id": name}]})
            case "/props" if self.is_overrun and self.engine.is_busy:
                return None
            case "/props":
                return exchange.respond(200, self._props())
            case "/tokenize":
                return exchange.respond(200, {"tokens": tokenize(exchange.json["content"])})
            case "/metrics" if "--metrics" not in self.options:
                return _refuse(exchange, 501, "This server does not support metrics endpoint.")
            case "/metrics" | "/slots":
                return self._look(exchange)
        return self._infer(exchange)

    def _infer(self, exchange):
        match exchange.path:
            case "/v1/chat/completions" if self.engine.model.kind != "chat":
                return _refuse(exchange, 500, "the current context does not logits computation")
            case "/v1/embeddings" if not {"--embeddings", "--reranking"} & self.options.keys():
                return _refuse(exchange, 501, "This server does not support embeddings.")
            case "/v1/rerank" if "--reranking" not in self.options:
                return _refuse(exchange, 501, "This server does not support reranking.")
            case "/v1/embeddings" | "/v1/rerank":
                return _retrieve(self.engine, exchange)
            case "/v1/chat/completions" if bad := [
                it for it in exchange.json["messages"] if "role" not in it
            ]:
                error = f"Failed to parse messages: Missing 'role' in message: {json.dumps(bad[0])}"
                logged = json.dumps({"error": {"code": 500, "message": error}}, separators=",:")
                self._log(f"W srv    operator(): got exception: {logged}")
                return _refuse(exchange, 500, error)
            case "/v1/chat/completions":
                if "-v" in self.options or int(self.options.get("-lv", 3)) > 4:
                    self._log(f"D srv  log_server_r: request:  {json.dumps(exchange.json)}")
                return Chat(self.engine, exchange).submit()
        return _refuse(exchange, 404, "File Not Found")

    def _log(self, text):
        self.engine.process.stdout.write(f"0.00.000.000 {text}\n".encode())

    def _props(self):
        return {
            "default_generation_settings": {"n_ctx": self.engine.slot_context},
            "total_slots": len(self.engine.slots),
            "model_path": self.model_path,
            "build_info": f"b{self.build}",
            "is_sleeping": self.engine.is_asleep,
        }

    def _look(self, exchange):
        def respond():
            self.engine.last_result = scheduler.now
            exchange.respond(200, self._slots() if exchange.path == "/slots" else self._metrics())

        if self.build >= ANSWERS_DURING_A_BATCH and self.engine.is_wedged:
            respond()
        else:
            self.engine.between_batches(respond)

    def _metrics(self):
        engine = self.engine
        values = {name: engine.counters[name] for name in COUNTERS}
        values["requests_processing"] = sum(bool(slot.request) for slot in engine.slots)
        values["requests_deferred"] = len(engine.queue)
        return "".join(f"llamacpp:{name} {value:g}\n" for name, value in values.items()).encode()

    def _slots(self):
        return [
            {"id": slot.number, "is_processing": bool(slot.request)} | _describe(slot.last)
            for slot in self.engine.slots
        ]


def _describe(request):
    if not request:
        return {}
    has_new_line = any("\n" in token for token, _ in request.said)
    return {
        "id_task": request.task,
        "params": {"n_predict": request.limit},
        "prompt": "".join(request.prompt[:100]),  # with LLAMA_SERVER_SLOTS_DEBUG
        "next_token": [{"has_new_line": has_new_line, "n_decoded": len(request.said)}],
    }


def _refuse(exchange, status, message):
    exchange.respond(status, {"error": {"code": status, "message": message}})


def _retrieve(engine, exchange):
    body, is_rerank = exchange.json, exchange.path == "/v1/rerank"
    texts = [body["query"], *body["documents"]] if is_rerank else body["input"]
    texts = [texts] if isinstance(texts, str) else texts

    def number(value):
        return None if request.has_nan else value * (is_rerank or engine.model.kind == "embedding")

    def reply_at_the_end():
        if not request.finish:
            return
        vectors = list(map(embed, texts))
        if is_rerank:
            scores = (sum(map(operator.mul, vectors[0], it)) for it in vectors[1:])
            rows = [{"index": at, "relevance_score": number(it)} for at, it in enumerate(scores)]
        else:
            rows = [{"embedding": list(map(number, vector))} for vector in vectors]
        usage = {"prompt_tokens": len(request.prompt)}
        exchange.respond(200, {"results" if is_rerank else "data": rows, "usage": usage})

    options = {"endless": False, "uses_cache": False, "is_streamed": False}
    request = Request(
        tokenize("".join(texts)), texts[0], 1, on_progress=reply_at_the_end, **options
    )
    exchange.on_hang_up = lambda: engine.cancel(request)
    engine.submit(request)


class Chat:
    def __init__(self, engine, exchange):
        self.engine, self.exchange, self.body, self.sent = engine, exchange, exchange.json, 0
        messages = self.body["messages"]
        self.request = Request(
            tokenize("".join(f"{it['role']}: {it['content']}\n" for it in messages)),
            messages[-1]["content"],
            self.body.get("max_tokens", -1),
            endless=self.body.get("ignore_eos", False),
            uses_cache=self.body.get("cache_prompt", True),
            on_progress=self._stream if self.body.get("stream") else self._reply_at_the_end,
            is_streamed=self.body.get("stream", False),
        )

    def submit(self):
        if len(self.request.prompt) >= self.engine.slot_context:
            return _refuse(self.exchange, 400, "request exceeds the available context size")
        self.exchange.on_hang_up = lambda: scheduler.later(0.1, self._notice_the_hang_up)
        if self.exchange.reply.is_closed:
            self.exchange.on_hang_up()
        return self.engine.submit(self.request)

    def _notice_the_hang_up(self):
        """A stream's next write fails. A request that waits looks at its connection only after
        a second in which the main loop has sent no result to anyone."""
        engine, request = self.engine, self.request
        streams = [it.request for it in engine.slots if it.request and it.request.is_streamed]
        flowing = [it for it in streams if it.said and not engine.is_wedged]
        is_quiet = not flowing and scheduler.now - engine.last_result >= QUIET_SECONDS
        if request in flowing or is_quiet:
            engine.cancel(request)
        elif not request.finish and engine.process.is_alive:
            scheduler.later(0.5, self._notice_the_hang_up)

    def _reply_at_the_end(self):
        if not (request := self.request).finish:
            return
        self.engine.last_result = scheduler.now
        choice = {"finish_reason": request.finish, "message": _message(request.said)}
        if self.body.get("logprobs"):
            score = {"logprob": None if request.has_nan else -0.01}
            choice["logprobs"] = {"content": [score] * len(request.said)}
        self.exchange.respond(200, {"choices": [choice], **self._totals()})

    def _stream(self):
        request, self.engine.last_result = self.request, scheduler.now
        self.exchange.begin(200)
        if not request.said and self.body.get("return_progress"):
            self._send({}, prompt_progress={"processed": request.prompt_done})
        for token in request.said[self.sent :]:
            self._send(_message([token]))
        self.sent = len(request.said)
        if request.finish:
            self._send({}, request.finish, **self._totals())
            self.exchange.write(b"data: [DONE]\n\n")
            self.exchange.end()

    def _send(self, delta, finish=None, **more):
        chunk = {"choices": [{"finish_reason": finish, "delta": delta}], **more}
        self.exchange.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def _totals(self):
        request = self.request
        usage = {"prompt_tokens": len(request.prompt), "completion_tokens": len(request.said)}
        return {"usage": usage, "timings": request.timings()}


def _message(said):
    reasoning = "".join(token for token, is_reasoning in said if is_reasoning)
    content = "".join(token for token, is_reasoning in said if not is_reasoning)
    return {"content": content} | ({"reasoning_content": reasoning} if reasoning else {})
