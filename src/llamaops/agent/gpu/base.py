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
    used: int | None = None  # MiB in use by anyone; None if the driver does not say
    total: int | None = None
    fault: str | None = None  # set if the card, its driver or its device files are broken
    warning: str = ""  # from the vendor's tool, about a card that works
    fault_kind: FaultKind = "other"


@dataclass(frozen=True)
class Presence:
    """The signs that a server is on the card."""

    vram: (
        int | None
    )  # MiB that the driver lists for its processes; read only if the other signs are unclear
    holds_nodes: bool
    admission: str | None = None  # a line of the server's log that says it is not on the card
