"""A client for a server's HTTP API, with llama-server's counters and slots."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from ..system.http import PendingRequest, send_request
from ..system.reply import Reply, items, number, part_of

QUICK_TIMEOUT = 5  # seconds for a request that does not go through the server's queue


@dataclass(frozen=True)
class Slot:
    """A slot's request: the running one, or else the last."""

    task: int
    busy: bool
    prompt_done: int = 0
    decoded: int = 0
    cap: int = 0  # its limit in tokens, if it has one
    has_line_break: bool = True
    drafts: bool = True  # also if the server does not say


@dataclass(frozen=True)
class Workload:
    requests: int  # running or queued
    slots: tuple[Slot, ...] = ()  # read only when there are requests
    counters: dict[str, float] = field(default_factory=dict)  # none without --metrics

    @property
    def decodes(self) -> float | None:
        return self.counters.get("n_decode_total")

    @property
    def generated(self) -> float:
        return self.counters.get("tokens_predicted_total", 0)

    @property
    def prompt_speed(self) -> float:
        seconds = self.counters.get("prompt_seconds_total")
        return self.counters.get("prompt_tokens_total", 0) / seconds if seconds else 0

    @property
    def signs(self) -> dict[str, object]:
        """Return the values that change when the server makes progress.

        The queue's length is not one.
        """
        positions = [(slot.task, slot.prompt_done, slot.decoded) for slot in self.slots]
        return {"decodes": self.decodes, **({"slots": positions} if positions else {})}

    def has_served_others(self, before: "Workload", ours: int) -> bool:
        """Return whether more than `ours` tokens were generated since `before`.

        Counters have six digits.
        """
        return self.generated - before.generated > ours + self.generated * 1e-5


@dataclass(frozen=True)
class Api:
    url: str
    key: str = field(default="", repr=False)
    network: int = 0  # a process in whose network namespace the address is meant

    @property
    def headers(self) -> dict[str, str]:
        login = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return {"Content-Type": "application/json", **login}

    def request(self, path: str, timeout: float, body: object = None) -> Reply:
        data = None if body is None else json.dumps(body).encode()
        return self.discreet(
            send_request(self.url + path, timeout, data, self.headers, self.network)
        )

    def send(self, path: str, body: object) -> PendingRequest:
        """Start a POST. Pass its reply through `discreet`."""
        return PendingRequest(
            self.url + path, QUICK_TIMEOUT, json.dumps(body).encode(), self.headers, self.network
        )

    def discreet(self, reply: Reply) -> Reply:
        quotable = self.key and reply.status != 200  # an error can repeat the key
        return replace(reply, text=reply.text.replace(self.key, "***")) if quotable else reply

    def workload(self, timeout: float) -> Workload | None:
        """Read the server's work, or return None if it shows none.

        Older builds reply only between batches.
        """
        metrics = self.request("/metrics", timeout)
        if metrics.trouble == "timeout":
            raise TimeoutError
        found = re.findall(r"^llamacpp:(\w+) (\d+(?:\.\d+)?(?:e[+-]\d+)?)$", metrics.text, re.M)
        counters = {name: number(float(value)) for name, value in found}
        if "n_decode_total" not in counters:
            if (listing := self.request("/slots", timeout)).trouble == "timeout":
                raise TimeoutError
            slots = _slots(listing)
            return Workload(sum(slot.busy for slot in slots), slots) if slots else None
        requests = counters.get("requests_processing", 0) + counters.get("requests_deferred", 0)
        # Counters print with six digits, so on a long-lived server they can hide a step. Slots do not.
        return Workload(int(requests), self.slots(1) if requests else (), counters)

    def slots(self, timeout: float) -> tuple[Slot, ...]:
        return _slots(self.request("/slots", timeout))


def _slots(listing: Reply) -> tuple[Slot, ...]:
    return tuple(_slot(entry) for entry in items(listing.get()) if "is_processing" in entry)


def _slot(entry: dict[str, Any]) -> Slot:
    token = part_of(entry, "next_token", 0) or entry.get("next_token")  # builds differ
    limit = part_of(entry, "params", "n_predict")
    return Slot(
        task=int(number(entry.get("id_task"))),
        busy=entry["is_processing"] is True,
        prompt_done=int(number(entry.get("n_prompt_tokens_processed"))),
        decoded=int(number(part_of(token, "n_decoded"))),
        cap=1 if limit == 0 else int(number(limit)),  # at 0 it writes one token, and -1 is no limit
        has_line_break=part_of(token, "has_new_line") is not False,
        drafts=entry.get("speculative") is not False,
    )


def without_texts(reply: str) -> str:
    """Return a JSON reply with only its numbers and switches. A slot's texts are a client's."""

    def numbers(entry: dict[str, object]) -> dict[str, object]:
        return {key: it for key, it in entry.items() if isinstance(it, int | float | dict)}

    try:
        return json.dumps(json.loads(reply, object_hook=numbers), indent=1)
    except ValueError:
        return "it gave no JSON"
