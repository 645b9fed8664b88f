"""Restarting a faulty server, and verifying it. The watchdog, the boot and `bench` all use this."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..bench.node import NodeTarget
from ..bench.results import Benchmark
from ..errors import Failure
from ..probe import causes, gate
from ..probe.health import Health
from ..progress import report
from ..stack import release_files, server
from ..state import access, releases
from ..state.settings import NodeSettings
from . import recovery


def heal(node: NodeSettings, stays_in_queue: Callable[[], bool] = lambda: True) -> Health:
    """Start the verified release again, even if its files were edited. Needs the `server` lock."""
    container, release, key = server.inspect(), releases.current(), access.deployed_key(node)
    if releases.PENDING.exists():
        recovery.undo_interrupted(node)
    elif container and release and not release_files.mismatch(container, release, key):
        with suppress(OSError):
            release_files.select_models(node, release)
        with suppress(Failure):  # the verdict will say why it did not start
            server.restart()
    else:
        recovery.restore_over_edits(node)
    health = gate.verify(node, releases.baselines(), stays_in_queue)
    suspects = [release] if release and health.is_curable and causes.may_be_damage(health) else []
    return health.because(damage) if (damage := causes.hash_models(node, suspects)) else health


def heal_after_benchmark(target: NodeTarget, benchmark: Benchmark) -> Benchmark:
    """Heal a server that a benchmark has left faulty, and add the new verdict to the result."""
    if not target.health or not target.health.is_curable:
        return benchmark
    report("healing", f"the server is {benchmark.verdict.name} after the run, so it is restarted")
    return replace(benchmark, healing=heal(target.node).verdict)
