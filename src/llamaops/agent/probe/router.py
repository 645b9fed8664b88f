"""A client for llama-server's router. Listing its models never loads, wakes or evicts one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..system.reply import Reply, items, part_of
from .api import QUICK_TIMEOUT, Api

DEFAULT_LIMIT = 4  # of --models-max
# The first build known to let an answer finish before it evicts that model.
EVICTS_WHEN_IDLE = 10724


class ListingError(Exception):
    pass


@dataclass(frozen=True)
class Listed:
    id: str
    name: str  # its profile's, if it has one
    aliases: tuple[str, ...]
    state: str  # unloaded, loading, loaded or sleeping
    failed: bool  # its last process ended badly, which a forced eviction causes too
    args: list[str]  # of its latest process
    preset: dict[str, str] = field(
        default_factory=dict, repr=False
    )  # its section, with the shared keys

    @property
    def is_resident(self) -> bool:
        return self.state in ("loading", "loaded", "sleeping")


def models(api: Api, ids: Mapping[str, str] | None = None) -> list[Listed]:
    """List a router's models. Raise ListingError if it gives none. `ids` has each profile's id."""
    names = {listed: name for name, listed in (ids or {}).items()}
    reply = api.request("/v1/models", QUICK_TIMEOUT)
    if reply.status != 200:
        raise ListingError(f"the router does not list its models: {reply}")
    if not items(reply.get("data")):
        raise ListingError("the router lists no models")
    return [
        Listed(
            listed := str(model.get("id")),
            names.get(listed, listed),
            tuple(_texts(model.get("aliases"))),
            str(part_of(model, "status", "value")),
            part_of(model, "status", "failed") is True,
            _texts(part_of(model, "status", "args"))[1:],
            dict(re.findall(r"(?m)^([\w-]+) = (.*)", str(part_of(model, "status", "preset")))),
        )
        for model in items(reply.get("data"))
    ]


def load(api: Api, name: str) -> Reply:
    """Begin to load a model. At the limit, this evicts the one that was used least recently."""
    return api.request("/models/load", 60, {"model": name})


def unload(api: Api, name: str) -> Reply:
    """Begin to unload a model. The router kills one that does not stop in 10 seconds."""
    return api.request("/models/unload", QUICK_TIMEOUT, {"model": name})


def _texts(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else []
