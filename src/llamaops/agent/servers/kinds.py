"""Choosing the kind of server that a node has."""

import importlib

from ..state.settings import NodeSettings
from .base import Server

# By the value of watchdog_engine: the module in this package, and its class.
KINDS = {
    "llama-server": "foreign:ForeignServer",
    "ollama": "engine:EngineServer",
    "model-runner": "engine:EngineServer",
    "localai": "engine:EngineServer",
}


def server_of(node: NodeSettings, key: str | None = None) -> Server:
    """`key` replaces the API key that the node has stored. Only the kind in use is imported."""
    place = KINDS[node.engine.engine] if node.engine else "deployed:DeployedServer"
    module, name = place.split(":")
    kind: type[Server] = getattr(importlib.import_module(f".{module}", __package__), name)
    return kind(node, key=key)
