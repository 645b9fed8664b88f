"""Going round the named models of a guarded engine."""

from .. import standing
from ..probe.health import Health
from ..settings import Node
from ..system.clock import Moment
from .examination import EngineExamination

_BEST_LAST = ("loading", "busy", "ok", "asleep")


def each(node: Node, key: str) -> list[EngineExamination]:
    guarded = node.engine
    return (
        [EngineExamination(node, guarded, key, name) for name in guarded.models] if guarded else []
    )


def examine(node: Node, key: str) -> Health:
    examinations = each(node, key)
    for examination in examinations:
        examination.look()
        examination.quiz()
        examination.try_loading_if_due()
    return remember(worst(examinations))


def worst(examinations: list[EngineExamination]) -> EngineExamination:
    """The first that has a fault, or else the one that says most."""

    def rank(examination: EngineExamination) -> int:
        name = examination.verdict.name
        return _BEST_LAST.index(name) if name in _BEST_LAST else -1 - (name != "unknown")

    return min(examinations, key=rank)


def remember(examination: EngineExamination) -> Health:
    health = examination.health()
    standing.remember(standing.Standing(health.verdict, Moment.now(), health.speed))
    return health
