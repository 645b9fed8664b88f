"""Recording restarts that llamaops did not make: Docker's after a crash, and anyone else's."""

from dataclasses import dataclass

from .. import clock
from ..probe.probe import Check, Probe
from ..progress import report
from ..stack import server
from ..stack.server import Container
from ..state import durable, history
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text
from ..verdict import Verdict
from . import metrics

FILE = "last-start.json"  # the last that was seen to have loaded
CRASH_LOOP = 3


@dataclass(frozen=True)
class Start:
    container: str
    time: str
    restarts: int  # by Docker, which counts from 0 again whenever it is told to start it


class Restarts(Check):
    """Docker is not restarting the server over and over. Other restarts go into the history."""

    is_server_wide = True

    def applies(self, probe: Probe) -> bool:
        return not probe.instance.name

    def run(self, probe: Probe) -> Verdict | None:
        container = probe.instance.container
        if container and probe.evidence.service in ("ready", "asleep"):
            _notice(container)
        elif container and probe.verdict.name == "loading" and (words := crash_loop(container)):
            return Verdict("down", words)
        return None


def _notice(container: Container) -> None:
    before = durable.load(FILE, Start)
    if before and before.time == container.started_at:
        return
    durable.save(FILE, Start(container.id, container.started_at, container.restarts))
    if container.restarts:
        times = _since(before, container)
        metrics.count("docker_restarts", times)
        _record(
            "docker", container, last_death(container) + (f", {times} times" if times > 1 else "")
        )
    elif read_text(server.STARTED) not in (None, container.started_at):
        from ..stack.other_restarters import find

        suspects = ", ".join(find())
        _record("unknown", container, "started by hand" + (suspects and f", or by {suspects}"))


def crash_loop(container: Container) -> str | None:
    """Describe a crash loop, if there is one.

    At any one moment, such a server looks as if it is loading.
    """
    before = durable.load(FILE, Start)
    times = 0 if before and before.time == container.started_at else _since(before, container)
    if times < CRASH_LOOP or _has_loaded_lately(container):
        return None
    return f"Docker has restarted it {times} times, and it does not load: {last_death(container)}"


def is_left_to_docker(before: Container | None) -> bool:
    """Return whether the server has died since, and Docker restarts it. A restart of ours adds nothing."""
    now = server.inspect() if before and before.id else None
    if not before or not now or now.id != before.id:
        return False
    return (now.is_restarting or now.restarts > before.restarts) and not crash_loop(now)


def _has_loaded_lately(container: Container) -> bool:
    """Return whether one of the last few starts came as far as listening."""
    starts = [int(it) / 1e9 for it in _events(container, "--format={{.TimeNano}}", "start").split()]
    since = starts[-CRASH_LOOP:][0] if starts else container.start_time
    return "listening on" in container.log_between(since, clock.now().timestamp())


def _events(container: Container, form: str, *kinds: str) -> str:
    until = f"--until={clock.now().timestamp():.3f}"
    filters = (f"--filter=container={container.id}", *(f"--filter=event={it}" for it in kinds))
    return run(
        "docker", "events", "--since=0", until, *filters, form, timeout=5, accept=ANY_STATUS
    ).out


def _since(before: Start | None, container: Container) -> int:
    if before and before.container == container.id and before.restarts < container.restarts:
        return container.restarts - before.restarts
    return container.restarts


def last_death(container: Container) -> str:
    """Say how the server last died. `inspect` forgets that, but Docker's recent events have it."""
    form = '--format={{.Action}} {{index .Actor.Attributes "exitCode"}}'
    events = _events(container, form, "die", "oom")
    match events.split()[-3:]:
        case ["oom", "die", _]:
            return "the server ran out of memory"
        case [*_, "die", status]:
            return f"the server died with status {status}"
    return "the server died"


def _record(who: str, container: Container, reason: str) -> None:
    report("noticed", f"a restart by {'Docker' if who == 'docker' else 'someone else'}: {reason}")
    history.add(history.Entry(who, "restart", "noticed", profile=container.profile, reason=reason))
