"""Running a change in a systemd unit of its own, so that it finishes even if SSH disconnects.

The runner appends its events to a log in /run, and any number of operators can follow that log.
"""

import json
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import clock, progress, wire
from ..errors import Exit, Failure, Problem, as_failure, refusal
from ..profile import dotenv
from ..progress import Event
from ..servers import recovery
from ..servers.deployed import DeployedServer
from ..servers.verify import verify
from ..stack.hold import Hold
from ..state import lock, releases, settings, store
from ..state.change import Change, Request
from ..system import processes
from ..system.commands import ANY_STATUS, run
from ..system.files import read_text, write_text
from ..system.systemd import is_stopping, unit_state
from . import gate, release_zero
from .apply import apply, preflight_only
from .result import ChangeResult
from .transaction import Transaction
from .trial import try_candidate

FOLDER = store.RUNTIME / "changes"
LATEST = FOLDER / "latest"  # names the last change that got the lock


@dataclass(frozen=True)
class Line:
    """A line of the event log: an event, or the result."""

    event: Event | None = None
    done: ChangeResult | None = None
    code: int = 0
    problems: tuple[Problem, ...] = ()


def launch(change: Change, program: str) -> ChangeResult:
    """Start a change, and follow it. It runs the caller's own agent, not the installed one."""
    settings.installed()
    if holder := lock.holder("change"):
        raise lock.locked_error(holder)
    _require_able_watchdog(change, program)
    name, agent = uuid.uuid4().hex[:8], FOLDER / f"agent-{store.digest(program)}.py"
    store.RUNTIME.mkdir(mode=0o700, exist_ok=True)
    write_text(agent, program, 0o600)
    write_text(_event_log(name), "", 0o600)
    store.save(FOLDER / f"{name}.json", change)
    command = (sys.executable, "-I", str(agent))
    run(
        "systemd-run",
        "--quiet",
        "--collect",
        f"--unit={_unit(name)}",
        "--description=A change of llama-server",
        f"--property=ExecStopPost={' '.join(command)} after-change {name}",
        "--property=TimeoutStopSec=infinity",  # the restored model may load for minutes
        "--property=OOMPolicy=continue",
        *command,
        "change",
        name,
    )
    return _follow(name)


def _require_able_watchdog(change: Change, program: str) -> None:
    """Refuse to leave an older watchdog with models that it may take for broken."""
    values = dotenv.values(change.desired.profiles.get(change.request.profile, ""))
    if values.keys() & {"KIND_FLAG", "MODELS"} and read_text(settings.AGENT) != program:
        cause = "needs the watchdog of this llamaops, and the node has another"
        raise refusal(change.request.profile, cause, "Run deploy first.")


def attach() -> ChangeResult | None:
    """Follow the running change, or replay the last one of this boot."""
    return _follow(name) if (name := read_text(LATEST)) else None


def cancel() -> bool:
    """Cancel the running change. Return False if there is none."""
    name = read_text(LATEST)
    if not name or not _is_running(name) or _has_ended(name):
        return False
    run("systemctl", "kill", "--kill-who=main", "--signal=SIGINT", _unit(name), accept=ANY_STATUS)
    return True


def main(name: str) -> None:
    """Run the change. This is the unit's main process."""
    progress.listen(lambda event: _append(name, Line(event)))
    processes.allow_interrupts()
    try:
        change = store.load(FOLDER / f"{name}.json", Change)
        (FOLDER / f"{name}.json").unlink()  # it can hold a token
        if change is None:
            raise refusal(name, "the request for this change is damaged", "Run it again.")
        with lock.hold("change", str(change)):
            recovery.BEGAN_FROM.unlink(missing_ok=True)
            write_text(LATEST, name)
            _forget_old_changes()
            transaction = Transaction(settings.installed(), change)
            ending = Line(done=transaction.run(_routine(change.request)))
    except Exception as error:
        failure = as_failure(error)
        ending = Line(code=failure.code, problems=failure.problems)
    _append(name, ending)


def after(name: str) -> None:
    """Recover if the runner died, and tell its followers. systemd runs this however the runner ended."""
    if _has_ended(name) or is_stopping():  # at shutdown, the next boot recovers
        return
    progress.listen(lambda event: _append(name, Line(event)))
    began_from = read_text(recovery.BEGAN_FROM) if read_text(LATEST) == name else None
    if began_from is None:
        _append(name, _runner_died(Exit.REFUSED, "The server is untouched. Run it again."))
    else:
        _append(name, _recover_and_report(settings.installed(), began_from))


def _routine(request: Request) -> Callable[[Transaction], ChangeResult]:
    if request.preflight_only:
        return preflight_only
    if saved := release_zero.rollback_target(request):
        return partial(release_zero.roll_back, saved)
    if saved := release_zero.start_target(request):
        return partial(release_zero.start, saved)
    return try_candidate if request.action == "tune" else apply


def _recover_and_report(node: settings.NodeSettings, began_from: str) -> Line:
    with lock.hold("server", "the recovery of a change", wait=lock.LONG_WAIT), Hold(node) as hold:
        if releases.PENDING.exists():
            recovery.undo_interrupted(node)
        hold.begin()
        release = releases.current()
        if release and not gate.wait_for_load(node, release):  # it died while it was restoring
            recovery.restore(node)
            hold.begin()
        health = verify(DeployedServer(settings.installed()))
    if release and recovery.fingerprint(node) != began_from and health.verdict.name == "ok":
        return Line(done=ChangeResult(release.number, str(release.image), health, None, []))
    code = Exit.ROLLED_BACK if health.verdict.healthy else Exit.UNHEALTHY
    return _runner_died(
        code, f"The node is on its last verified release, which is {health.verdict.name}."
    )


def _runner_died(code: Exit, hint: str) -> Line:
    return Line(code=code, problems=(Problem("", "the process that ran the change died", hint),))


def _follow(name: str) -> ChangeResult:
    for line in _lines(name):
        if line.event:
            progress.report(
                line.event.status, line.event.text, line.event.details, line.event.fraction
            )
        elif line.done:
            return line.done
        else:
            raise Failure(Exit(line.code), *line.problems)
    hint = f"The node recovers by itself; see `status`, and `journalctl -u {_unit(name)}` there."
    raise Failure(Exit.UNHEALTHY, Problem("", "the change ended without a result", hint))


def _lines(name: str) -> Iterator[Line]:
    """Yield the event log from its start, for as long as the unit runs and the operator is connected."""
    unfinished, running, next_check = "", True, clock.monotonic() + 2
    with _event_log(name).open() as log:
        while not progress.abandoned.is_set():
            *whole, unfinished = (unfinished + log.read()).split("\n")
            yield from (wire.decode(Line, json.loads(text)) for text in whole)
            if not running:
                return
            if clock.monotonic() > next_check:
                running, next_check = _is_running(name), clock.monotonic() + 2
            clock.sleep(0.1)


def _append(name: str, line: Line) -> None:
    with _event_log(name).open("a") as file:
        file.write(json.dumps(wire.encode(line)) + "\n")
    if line.event:
        progress.to_journal(line.event)


def _has_ended(name: str) -> bool:
    last = (read_text(_event_log(name)) or "").splitlines()[-1:]
    return any(json.loads(text)["event"] is None for text in last)


def _is_running(name: str) -> bool:
    return unit_state(_unit(name)).active not in ("inactive", "failed")


def _forget_old_changes() -> None:
    for path in sorted(FOLDER.iterdir(), key=lambda path: path.stat().st_mtime)[:-20]:
        with suppress(FileNotFoundError):
            path.unlink()


def _event_log(name: str) -> Path:
    return FOLDER / f"{name}.jsonl"


def _unit(name: str) -> str:
    return f"llamaops-change-{name}.service"
