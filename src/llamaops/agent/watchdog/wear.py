"""Noticing a server that wears out while it answers rightly: its memory grows, or its speed falls.

A restart cures both for a while. It is made while the server is idle, where that can wait.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .. import clock
from ..probe.probe import Probe
from ..progress import size
from ..stack.server import Container
from ..state import last_verdict, models, releases, store
from ..system import processes
from ..system.host import memory
from ..system.processes import Processes
from . import notices
from .outbox import AlertSender

MEMORY_FILE = store.RUNTIME / "memory.json"
LOW_MEMORY = 0.1  # of the limit; with more left, growth is no concern yet
SAMPLE_SECONDS = 300  # the first is taken so long after a load began
SPEED_FILE = "slowdown.json"
LOST_SPEED = 0.75  # of the speed at which the release was verified
MIN_SLOW_PROBES, MIN_SLOW_SECONDS = 3, 1800
DAY = 86400

# Restarts the server or the model for a reason, at once if True is given, and otherwise only if
# it is idle. Returns whether it has.
Restart = Callable[[str, bool], bool]


@dataclass(frozen=True)
class MemorySample:
    at: float  # monotonic
    used: int


@dataclass(frozen=True)
class MemoryHistory:
    models: str  # which are loaded. Loading one is no growth
    since: float  # monotonic
    samples: tuple[MemorySample, ...] = ()  # of the last hour


@dataclass(frozen=True)
class Slowdown:
    since: float  # monotonic
    probes: int = 0  # in a row
    was_restarted: bool = False


def review_memory(container: Container, sender: AlertSender, restart: Restart) -> None:
    """Restart a server that would reach its memory limit within an hour, at its present growth."""
    running = container.processes()
    used = running.own_memory()
    growth = used - _remember(running, used).used
    node = memory()
    limit = node["MemTotal"]
    left = node["MemAvailable"] - running.swapped()
    if container.memory_limit and container.memory_limit - used < left:
        limit, left = container.memory_limit, container.memory_limit - used
    if left > LOW_MEMORY * limit or growth < max(left, LOW_MEMORY * limit / 10):
        return
    reason = (
        f"its memory has grown by {size(growth)} within an hour, and {size(max(left, 0))} is left"
    )
    fix = "Lower CACHE_RAM or CTX_CHECKPOINTS, or give the node more memory. A build can also leak."
    action = "It is restarted before the kernel kills it: while idle, if that can wait."
    if sender.node.observe_only:
        action = "The watchdog is in observe-only mode, and does nothing."
    notices.tell(sender, notices.Notice("memory", "", reason, fix, DAY), action)
    restart("its memory", left < max(growth / 4, LOW_MEMORY * limit / 3))


def review_speed(probe: Probe, sender: AlertSender, restart: Restart) -> None:
    """Restart a model once for a lasting loss of speed, and tell the operator if the loss stays."""
    model, evidence = probe.instance, probe.evidence
    if probe.verdict.name != "ok" or not evidence.speeds or evidence.was_shared:
        return
    release = releases.current()
    usual = release.own_baseline(model.profile) if release else evidence.baseline
    speed = evidence.speeds[-1]
    file = store.RUNTIME / models.file(model.name, SPEED_FILE)
    if speed >= LOST_SPEED * usual:
        file.unlink(missing_ok=True)
        notices.end(sender, "speed", model.name, "it is back at its usual speed")
        return
    now = clock.monotonic()
    slowdown = store.load(file, Slowdown) or Slowdown(now)
    slowdown = replace(slowdown, probes=slowdown.probes + 1)
    store.save(file, slowdown)
    if slowdown.probes < MIN_SLOW_PROBES or now - slowdown.since < MIN_SLOW_SECONDS:
        return
    cause = model.gpu.slowdown() or model.contention().explanation()
    if not (slowdown.was_restarted or cause or sender.node.observe_only):
        store.save(file, replace(slowdown, was_restarted=restart("a lasting loss of speed", False)))
        return
    reason = (
        f"it runs at {speed / usual:.0%} of its usual speed: {speed:.1f} tok/s, and not {usual:.1f}"
    )
    action = "A restart has not helped." if slowdown.was_restarted else "It is left running."
    fix = "Check the card's cooling, and what else uses the machine. `history --speed` shows since when."
    notice = notices.Notice(
        "speed", model.name, f"{reason}; {cause}" if cause else reason, fix, DAY
    )
    notices.tell(sender, notice, action)


def _remember(running: Processes, used: int) -> MemorySample:
    """Add a sample if one is due, and return the oldest of the last hour with these models."""
    now = clock.monotonic()
    servers = sorted(set(running.pids) & set(processes.running("llama-server")))
    asleep = [name for name, last in last_verdict.each().items() if last.verdict.name == "asleep"]
    loaded = f"{servers} {asleep}"
    history = store.load(MEMORY_FILE, MemoryHistory)
    if not history or history.models != loaded:
        store.save(MEMORY_FILE, MemoryHistory(loaded, now))
        return MemorySample(now, used)
    samples = history.samples
    if now - (samples[-1].at if samples else history.since) >= SAMPLE_SECONDS:
        samples = (*(it for it in samples if now - it.at <= 3600), MemorySample(now, used))
        store.save(MEMORY_FILE, replace(history, samples=samples))
    return samples[0] if samples else MemorySample(now, used)
