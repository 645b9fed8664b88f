"""Noticing a server that dies again and again, though Docker always brings it back."""

from dataclasses import dataclass

from .. import clock
from ..probe import log
from ..progress import counted
from ..stack import safe_log
from ..stack.server import Container
from ..state import store, usage
from . import notices, restarts
from .outbox import AlertSender

FILE = store.RUNTIME / "crashes.json"
WINDOW = 3600  # seconds
MAX_CRASHES = 3  # in that time
LAST_LINES = 5


@dataclass(frozen=True)
class Crashes:
    """Times are monotonic."""

    container: str
    restarts: int  # Docker's count at the last pass
    seen: float = 0
    times: tuple[float, ...] = ()


def review(container: Container, sender: AlertSender) -> None:
    now = clock.monotonic()
    before = store.load(FILE, Crashes)
    if not before or now - before.seen > WINDOW:  # Docker's count may be of any age
        before = Crashes(container.id, container.restarts)
    is_same_run = before.container == container.id and before.restarts <= container.restarts
    new = container.restarts - (before.restarts if is_same_run else 0)
    times = (*(it for it in before.times if now - it < WINDOW), *[now] * min(new, 100))
    store.save(FILE, Crashes(container.id, container.restarts, now, times))
    if new and log.read(_lines_before_the_death(container)).running is not None:
        usage.add_crash(container.profile)  # one that dies as it loads may only lack the card
    if not new or len(times) < MAX_CRASHES or restarts.crash_loop(container):
        return
    lines = _lines_before_the_death(container)
    death = restarts.last_death(container)
    reason = f"{counted(len(times), 'time')} within an hour, {death}{_at_what(lines)}"
    if "memory" in death or "137" in death:
        fix = "Run fit. Lower CACHE_RAM or CTX, or give the node more memory."
    else:
        fix = "Read `logs`. If long prompts cause it, lower UBATCH or CTX. If an upgrade did, run rollback."
    notice = notices.Notice("crashes", "", reason, fix, WINDOW)
    action = "Docker has restarted it each time. Its last log lines:"
    notices.tell(sender, notice, action, safe_log.shown(lines)[-LAST_LINES:])


def _lines_before_the_death(container: Container) -> tuple[str, ...]:
    until = clock.now().timestamp() if container.is_restarting else container.start_time
    return tuple(container.log_between(until - 900, until).splitlines())


def _at_what(lines: tuple[str, ...]) -> str:
    depth = log.read(lines).running
    if depth is None:
        return ""
    return (
        f", {depth} tokens into a prompt"
        if depth
        else ", in the first batch of a prompt or in its answer"
    )
