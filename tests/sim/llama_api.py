"""llama-server's HTTP API."""

import json
import math
import operator

from tests.sim.llama_chat import Chat, Refused
from tests.sim.llama_engine import Request, public_pages
from tests.sim.models import embed, tokenize
from tests.sim.scheduler import scheduler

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
        if self.keys and key not in self.keys and exchange.path not in public_pages(self.build):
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
            case "/v1/chat/completions":
                return self._chat(exchange)
            case "/completion":
                return _score(self.engine, exchange)
        return _refuse(exchange, 404, "File Not Found")

    def _chat(self, exchange):
        if "-v" in self.options or int(self.options.get("-lv", 3)) > 4:
            self.engine.log(f"D srv  log_server_r: request:  {json.dumps(exchange.json)}")
        try:
            return Chat(self.engine, exchange).submit()
        except Refused as refused:
            status, message = refused.args
        if status == 500:
            self.engine.log_error(message)
        return _refuse(exchange, status, message)

    def _props(self):
        return {
            "default_generation_settings": {"n_ctx": self.engine.slot_context},
            "total_slots": len(self.engine.slots),
            "model_path": self.model_path,
            "build_info": f"b{self.build}",
            "chat_template_caps": {"supports_tool_calls": self.engine.model.calls_tools},
            "modalities": {"vision": self.engine.has_projector},
            "is_sleeping": self.engine.is_asleep,
        }

    def _look(self, exchange):
        def respond():
            self.engine.last_result = scheduler.now
            exchange.respond(200, self._slots() if exchange.path == "/slots" else self._metrics())

        engine = self.engine
        is_in_a_batch = engine.is_wedged and engine.is_busy
        lets_it_sleep = engine.is_asleep and exchange.path == "/metrics"
        if engine.is_release and (is_in_a_batch or lets_it_sleep):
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
            {
                "id": slot.number,
                "is_processing": bool(slot.request),
                "speculative": self.engine.drafts,
            }
            | _describe(slot.last, forgets=self.engine.is_release and not slot.request)
            for slot in self.engine.slots
        ]


def _describe(request, *, forgets):
    if not request:
        return {}
    has_new_line = any("\n" in token for token, _ in request.said)
    return {
        "id_task": request.task,
        "params": {"n_predict": request.limit},
        "prompt": "".join(request.prompt[:100]),  # with LLAMA_SERVER_SLOTS_DEBUG
        "next_token": [
            {"has_new_line": has_new_line, "n_decoded": 0 if forgets else len(request.said)}
        ],
    }


def _refuse(exchange, status, message):
    exchange.respond(status, {"error": {"code": status, "message": message}})


def _score(engine, exchange):
    """Only the form of a request that asks for the probabilities of the next token."""
    best = 0.4 if engine.bug == "subtly worse" else 0.6
    listed = [{"id": 0, "logprob": math.log(best)}, {"id": 1, "logprob": math.log(0.9 - best)}]
    exchange.respond(200, {"completion_probabilities": [{"top_logprobs": listed}]})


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
        if engine.bug == "other vectors":
            vectors = [it[1:] + it[:1] for it in vectors]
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
