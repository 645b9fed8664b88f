"""What is known about a GPU, whoever made it."""

from dataclasses import dataclass
from typing import Literal

# What is wrong with a card. Each has its own fix.
FaultKind = Literal["device files", "libraries", "module", "hardware", "other"]
IDLE_CARD_MIB = 64  # a card with less in use holds no model


@dataclass(frozen=True)
class Card:
    name: str = ""
    driver: str = ""
    used: int | None = None  # MiB, by anyone; None where nvidia-smi does not say
    total: int | None = None
    fault: str | None = None  # broken below Docker
    warning: str = ""  # from the vendor's tool, about a card that works
    fault_kind: FaultKind = "other"


@dataclass(frozen=True)
class Presence:
    """The signs that a server is on the card."""

    vram: int | None  # MiB that nvidia-smi lists for its processes; asked only in doubt
    holds_nodes: bool
    admission: str | None = None  # the server's own word that it is not
