"""The result of a change to the server."""

from dataclasses import dataclass, field

from ..bench.speed_change import SpeedChange
from ..bench.trials import Trial
from ..probe.health import Health
from ..resources.base import Outcome
from ..stack.endpoint import Endpoint
from ..stack.hold import Waited
from ..state.releases import Image


@dataclass(frozen=True)
class ChangeResult:
    release: int
    image: str
    health: Health
    downtime: float | None
    outcomes: list[Outcome]
    shifts: tuple[SpeedChange, ...] = ()  # from upgrade --compare
    trial: Trial | None = None
    preflight_only: bool = False
    endpoint: Endpoint | None = None
    prepared: Image | None = None  # after only the preflight
    drift: dict[str, float] = field(default_factory=dict)  # of each model, from upgrade --compare
    waited: Waited = field(default_factory=Waited)
