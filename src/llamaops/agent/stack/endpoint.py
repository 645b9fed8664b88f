"""What a client needs to reach the server: its address and the model's name."""

import json
import shlex
from dataclasses import dataclass

from ..profile import ids
from ..profile.command import local_address
from ..system.commands import ANY_STATUS, run
from . import server

DOCKER_INTERFACES = ("docker", "br-", "veth")
_EXAMPLES: dict[str, tuple[str, dict[str, object]]] = {
    "chat": (
        "chat/completions",
        {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 200},
    ),
    "embedding": ("embeddings", {"input": "Hello"}),
    "rerank": ("rerank", {"query": "Hello", "documents": ["Hello", "Goodbye"]}),
}


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    needs_key: bool
    is_published: bool = True
    models: tuple[str, ...] = ()  # of a router
    kind: str = "chat"  # of the first model

    def example(self, key: str) -> str:
        """Return a shell command that uses the server. `key` is a shell's words for the API key."""
        page, fields = _EXAMPLES.get(self.kind, _EXAMPLES["chat"])
        body = json.dumps({"model": self.model, **fields}, ensure_ascii=False)
        login = f' -H "Authorization: Bearer {key}"' if self.needs_key else ""
        return f"curl {shlex.quote(f'{self.url}/{page}')}{login} -d {shlex.quote(body)}"

    def variables(self, key: str) -> str:
        """Return a shell command that sets up the clients which read OpenAI's variables."""
        key = f'"{key}"' if self.needs_key else "none"
        return f"export OPENAI_BASE_URL={shlex.quote(self.url)} OPENAI_API_KEY={key}"

    def __str__(self) -> str:
        key = "with an API key" if self.needs_key else "with no API key"
        where = "" if self.is_published else " on its Docker network"
        if not self.models:
            return f"{self.url}{where}, model {self.model or 'of any name'}, {key}"
        first, *others = self.models
        first += "" if self.model == first else f" (also as {self.model})"
        return f"{self.url}{where}, models {', '.join([first, *others])}, {key}"


def current() -> Endpoint | None:
    """Return None if the server is not running."""
    if not (container := server.inspect()) or not container.running:
        return None
    service = container.labels.get("com.docker.compose.service", server.CONTAINER)
    host, port = container.listener or (service, container.env.get("PORT", ""))
    host = _node_address() if host in ("0.0.0.0", "::") else host
    url = f"http://{local_address(host)}:{port}/v1"
    model = (container.option("-a", "--alias") or "").partition(",")[0]
    models = tuple(ids.of_members(container.env).values())
    kind = next(iter(ids.listed(container.env).values()))
    if ids.has_chat_model_first(container.env):
        models, model, kind = tuple(sorted(models)), "", "chat"
    model = model or "".join(models[:1])
    return Endpoint(url, model, bool(container.api_key), bool(container.listener), models, kind)


def _node_address() -> str:
    """Return the node's first IPv4 address that is not on a Docker network, if it has one."""
    listed = run("ip", "-json", "-4", "address", "show", "scope", "global", accept=ANY_STATUS)
    addresses = (
        address.get("local")
        for interface in json.loads(listed.out or "[]")
        if not interface.get("ifname", "").startswith(DOCKER_INTERFACES)
        for address in interface.get("addr_info", ())
    )
    return str(next(filter(None, addresses), ""))
