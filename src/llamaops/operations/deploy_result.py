"""What a deploy has found or done on one node."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a deploy that changes nothing needs few of these
    from llamaops.agent.probe.health import Health
    from llamaops.agent.release.plan import ReleasePlan
    from llamaops.agent.resources.base import Outcome
    from llamaops.agent.stack.endpoint import Endpoint
    from llamaops.agent.stack.hold import Waited
    from llamaops.agent.state.last_verdict import Summary


@dataclass
class Deployed:
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)  # by host
    release_plan: ReleasePlan | None = None  # what happens to the server
    health: Health | None = None  # None if the model was not asked
    last_known: Summary | None = None  # the last verdict, and its age
    skipped: str = ""  # in a preview: why the node cannot be checked
    endpoint: Endpoint | None = None
    waited: Waited | None = None  # if it made a release
    is_first: bool = False  # it made the node's first release

    @property
    def changes(self) -> list[Outcome]:
        return [
            outcome for found in self.outcomes.values() for outcome in found if outcome.differences
        ]


ShowPlan = Callable[[Deployed], None]
