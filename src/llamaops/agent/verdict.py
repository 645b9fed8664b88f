"""The states that a server can be in."""

from dataclasses import dataclass
from typing import Literal

VerdictName = Literal[
    "ok", "loading", "busy", "asleep", "stopped", "down", "garbage", "wedged", "slow",
    "cpu-fallback", "gpu-lost", "unauthorized", "unknown",
]  # fmt: skip


@dataclass(frozen=True)
class Verdict:
    name: VerdictName
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"

    def about(self, model: str) -> "Verdict":
        """Name one of a server's several models in the reason."""
        return Verdict(self.name, f"{model}: {self.reason}") if model else self

    @property
    def healthy(self) -> bool:
        return self.name in ("ok", "busy", "asleep")

    @property
    def rank(self) -> int:
        """Order verdicts for a server of several models: a fault first, and the least telling last."""
        return {"unknown": 1, "loading": 2, "busy": 3, "ok": 4, "asleep": 5}.get(self.name, 0)

    @property
    def is_fault(self) -> bool:
        return not self.healthy and self.name not in ("loading", "stopped")

    @property
    def is_curable(self) -> bool:
        """Return whether a restart can cure a fault of this kind."""
        return self.name in ("down", "garbage", "wedged", "slow", "cpu-fallback")


@dataclass(frozen=True)
class Cause:
    """Why a fault will outlast a restart, and what the operator can do."""

    text: str
    fix: str
