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
        elif container and probe.verdict.name == "loading" and (words := _crash_loop(container)):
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
            "docker", container, _last_death(container) + (f", {times} times" if times > 1 else "")
        )
    elif read_text(server.STARTED) not in (None, container.started_at):
        from ..stack.other_restarters import find

        suspects = ", ".join(find())
        _record("unknown", container, "started by hand" + (suspects and f", or by {suspects}"))


def _crash_loop(container: Container) -> str | None:
    """Describe a crash loop, if there is one.

    At any one moment, such a server looks as if it is loading.
    """
    before = durable.load(FILE, Start)
    times = 0 if before and before.time == container.started_at else _since(before, container)
    if times < CRASH_LOOP:
        return None
    return f"Docker has restarted it {times} times, and it does not load: {_last_death(container)}"


def _since(before: Start | None, container: Container) -> int:
    if before and before.container == container.id and before.restarts < container.restarts:
        return container.restarts - before.restarts
    return container.restarts


def _last_death(container: Container) -> str:
    """Say how the server last died. `inspect` forgets that, but Docker's recent events have it."""
    window = (
        "--since=0",
        f"--until={clock.now().timestamp():.3f}",
        f"--filter=container={container.id}",
    )
    form = '--format={{.Action}} {{index .Actor.Attributes "exitCode"}}'
    kinds = ("--filter=event=die", "--filter=event=oom")
    events = run("docker", "events", *window, *kinds, form, timeout=5, accept=ANY_STATUS).out
    match events.split()[-3:]:
        case ["oom", "die", _]:
            return "the server ran out of memory"
        case [*_, "die", status]:
            return f"the server died with status {status}"
    return "the server died"


def _record(who: str, container: Container, reason: str) -> None:
    report("noticed", f"a restart by {'Docker' if who == 'docker' else 'someone else'}: {reason}")
    history.add(history.Entry(who, "restart", "noticed", profile=container.profile, reason=reason))
