"""Recording when each model of an engine last gave a right answer."""

from dataclasses import dataclass, field

from .. import clock
from ..state import store
from ..system.processes import Processes

FILE = store.RUNTIME / "answered.json"
VALID_FOR = 6 * 3600  # seconds, unless the engine restarts


@dataclass(frozen=True)
class Answered:
    engine: int = 0  # its process ID; 0 on another machine
    times: dict[str, float] = field(default_factory=dict)  # monotonic


def record(model: str, engine: Processes) -> None:
    record = _load(engine)
    store.save(FILE, Answered(record.engine, record.times | {model: clock.monotonic()}))


def is_recent(model: str, engine: Processes) -> bool:
    time = _load(engine).times.get(model)
    return time is not None and clock.monotonic() - time < VALID_FOR


def _load(engine: Processes) -> Answered:
    record, pid = store.load(FILE, Answered), min(engine.pids, default=0)
    return record if record and record.engine == pid else Answered(pid)
