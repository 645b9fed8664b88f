"""One request of a benchmark, and its timing."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from .. import clock
from ..probe import retrieval
from ..probe.answers import corruption, repeating_tail
from ..probe.api import QUICK_TIMEOUT, Api
from ..probe.questions import CHAT, Question
from ..profile.types import Kind
from ..system import http
from ..system.reply import Reply, number, part_of, speed_in

MIN_TOKENS = 8  # a shorter answer cannot be timed


@dataclass(frozen=True)
class Sample:
    failure: str = ""  # if it is set, the other fields are meaningless
    is_odd: bool = False  # it looped or ended at once, which a healthy model can do by chance
    prompt_tokens: int = 0
    tokens: int = 0
    first_token: float = 0  # seconds, by the client's clock
    prompt_speed: float = 0
    speed: float = 0
    drafted: int = 0
    accepted: int = 0
    by_server: bool = False  # the two speeds are by the server's clock
    recalled: bool | None = None  # its code word; None if it had none, or only thought
    opening: str = ""  # of an answer that lacks its code word


class Stream:
    """One request. `run` blocks, so another thread watches `heard_at` and calls `cut` on a timeout."""

    def __init__(
        self, api: Api, body: dict[str, Any], kind: Kind = "chat", code_word: str = ""
    ) -> None:
        self._code_word = code_word
        self._api, self._body, self._kind = api, body, kind
        url = api.url + retrieval.PATHS.get(kind, CHAT)
        self._post = http.StreamedPost(url, json.dumps(body).encode(), api.headers, api.network)
        self._why_cut = ""
        self.heard_at = (
            clock.monotonic()
        )  # the time of the last progress; a keep-alive does not count
        self.longest_step = 0.0
        self.progress = "waiting"

    def run(self) -> Sample:
        try:
            sample = self._read() if self._kind == "chat" else self._read_scores()
        except http.ERRORS as error:
            sample = Sample(f"the request broke off: {getattr(error, 'strerror', None) or error}")
        except _Rejected as error:
            sample = Sample(str(error))
        return Sample(self._why_cut) if self._why_cut and sample.failure else sample

    def cut(self, why: str) -> None:
        self._why_cut = why
        self._post.cut()

    def _read(self) -> Sample:
        text, arrivals, last, finished = "", list[float](), dict[str, Any](), False
        started, has_content = clock.monotonic(), False
        for chunk in self._chunks():
            delta = part_of(chunk, "choices", 0, "delta")
            fields = (
                part_of(delta, name) for name in ("reasoning_content", "reasoning", "content")
            )
            if said := "".join(field for field in fields if isinstance(field, str)):
                text = (text + said)[-4000:]
                has_content = has_content or bool(part_of(delta, "content"))
                arrivals.append(clock.monotonic())
                self._advance(f"{len(arrivals)} tokens")
            elif done := number(part_of(chunk, "prompt_progress", "processed")):
                self._advance(f"{done:.0f} tokens of the prompt")
            if len(arrivals) > 4 * self._body["max_tokens"]:
                return Sample("the server ignores max_tokens")
            finished = finished or bool(part_of(chunk, "choices", 0, "finish_reason"))
            last |= {name: chunk[name] for name in ("usage", "timings") if chunk.get(name)}
        if not finished or not arrivals:
            return Sample("the answer was empty" if finished else "the answer broke off", finished)
        if unit := repeating_tail(text):
            return Sample(f"the answer ends in {unit!r} over and over", is_odd=True)
        sample = _sample(last, [arrival - started for arrival in arrivals])
        if self._code_word and self._code_word in text.lower():
            return replace(sample, recalled=True, is_odd=False)
        if self._code_word and has_content:
            return replace(sample, recalled=False, is_odd=False, opening=text[:60])
        return sample

    def _read_scores(self) -> Sample:
        started = clock.monotonic()
        with self._post.response(QUICK_TIMEOUT) as response:
            data = response.read(http.MAX_REPLY_BYTES)
        if response.status != 200:
            raise self._rejected(response.status, data)
        reply = Reply(200, data.decode(errors="replace"), seconds=clock.monotonic() - started)
        passages = tuple(self._body.get("documents") or self._body["input"][1:])
        answer = retrieval.read_answer(Question("", kind=self._kind, passages=passages), reply)
        if failure := corruption(answer) or ("" if answer.finish else answer.content):
            return Sample(failure)
        return Sample(
            prompt_tokens=answer.tokens, first_token=reply.seconds, prompt_speed=answer.speed
        )

    def _advance(self, progress: str) -> None:
        if progress != self.progress:
            self.longest_step = max(self.longest_step, clock.monotonic() - self.heard_at)
            self.heard_at, self.progress = clock.monotonic(), progress

    def _chunks(self) -> Iterator[dict[str, Any]]:
        with self._post.response(QUICK_TIMEOUT) as response:
            if response.status != 200:
                raise self._rejected(response.status, response.read(http.MAX_REPLY_BYTES))
            while (
                line := response.readline(http.MAX_REPLY_BYTES)
            ) and line.strip() != b"data: [DONE]":
                field, _, data = line.partition(b":")
                chunk = Reply(200, data.decode(errors="replace")).get()
                if field == b"error" or part_of(
                    chunk, "error"
                ):  # an error can follow a status of 200
                    raise self._rejected(int(number(part_of(chunk, "error", "code"))) or 500, data)
                if field == b"data" and isinstance(chunk, dict):
                    yield chunk

    def _rejected(self, status: int, body: bytes) -> Exception:
        return _Rejected(self._api.discreet(Reply(status, body.decode(errors="replace"))))


class _Rejected(Exception):
    pass


def _sample(last: dict[str, Any], arrivals: list[float]) -> Sample:
    """Compute the timings.

    Use llama-server's own if it gives them: they leave out queue and network.
    """

    def told(*path: str) -> float:
        return number(part_of(last, *path))

    prompt = told("timings", "prompt_n") + told("timings", "cache_n") or told(
        "usage", "prompt_tokens"
    )
    tokens = told("timings", "predicted_n") or told("usage", "completion_tokens") or len(arrivals)
    span, own = arrivals[-1] - arrivals[0], speed_in(last.get("timings"))
    speed = own or ((tokens - 1) / span if span else 0)
    return Sample(
        is_odd=tokens < MIN_TOKENS,
        prompt_tokens=int(prompt),
        tokens=int(tokens),
        first_token=arrivals[0],
        prompt_speed=told("timings", "prompt_per_second") or prompt / arrivals[0],
        speed=speed if tokens >= MIN_TOKENS else 0,
        drafted=int(told("timings", "draft_n")),
        accepted=int(told("timings", "draft_n_accepted")),
        by_server=bool(own),
    )
