"""The one routine that changes the server: it commits a verified release, or restores the last."""

from dataclasses import dataclass, replace
from pathlib import Path

from .. import lock, server, settings, standing, store
from ..errors import Exit, Failure, Problem, as_failure
from ..probe.health import Health
from ..progress import report
from ..resources.converge import Outcome
from ..settings import Node
from ..system import read_text, write_text
from . import gate, images, models, record, recovery, stack
from .draft import Change, draft
from .record import Release


@dataclass(frozen=True)
class Survey:
    outcomes: list[Outcome]
    release: Release
    standing: standing.Summary | None
    locked_by: str | None


@dataclass(frozen=True)
class Done:
    release: int
    health: Health
    outcomes: list[Outcome]


def survey(node: Node, change: Change) -> Survey:
    """What a change would do, or why it is refused. Writes nothing."""
    store.load(settings.SETTINGS, Node)  # refuses a newer toolkit's node
    stack.refuse_if_foreign(node)
    release = draft(node, change)
    outcomes = stack.differences(node, release)
    current = record.current()
    if current and current.values != release.values and not any(o.differences for o in outcomes):
        outcomes.append(Outcome("release", (f"{release.profile} was started by hand, unverified",)))
    return Survey(outcomes, release, standing.summary(), lock.holder("change"))


def perform(change: Change) -> Done:
    node = settings.installed()
    with lock.hold("change", str(change)):
        candidate = _prepare(node, change)
        with lock.hold("server", str(change), wait=600):
            return _replace(node, change, candidate)


def _prepare(node: Node, change: Change) -> Release:
    """All that can be done while the old server still serves. A failure here has changed nothing."""
    try:
        release, folder = draft(node, change), Path(node.models_dir)
        model = models.fetch(folder, models.locate(folder, release, change.hub), change.hub)
        image = images.obtain(release.image)
    except (Failure, OSError) as error:
        raise Failure(Exit.REFUSED, *as_failure(error).problems) from None
    compose = (
        release.compose if image == release.image else stack.compose_file(release.template, image)
    )
    baselines = record.baselines()
    if change.accept_slower:
        baselines.pop(release.profile, None)
    return replace(release, model=model, image=image, compose=compose, baselines=baselines)


def _replace(node: Node, change: Change, candidate: Release) -> Done:
    outcomes = stack.differences(node, candidate)
    _back_up_edits(node)
    write_text(recovery.PENDING, str(change))
    try:
        server.remove()
        stack.put(node, candidate)
        for outcome in outcomes:
            outcome.announce()
        report("starting", candidate.profile)
        server.start(node)
        health = gate.verify(node, candidate.baselines, candidate)
        if health.verdict.name != "ok":
            raise Failure(Exit.UNHEALTHY, _rejection(candidate, health))
        release = _commit(candidate, health)
    except Exception as error:
        raise _fall_back(node, as_failure(error)) from None
    server.STOPPED.unlink(missing_ok=True)
    recovery.PENDING.unlink()
    return Done(
        release.number, replace(health, baseline=release.baselines[release.profile]), outcomes
    )


def _back_up_edits(node: Node) -> None:
    current = record.current()
    recorded = {node.env_file: current.env, node.compose_file: current.compose} if current else {}
    for path, text in recorded.items():
        if read_text(path) != text and (copy := store.back_up(path)):
            report("kept", f"the edited {path} as {copy}")


def _commit(candidate: Release, health: Health) -> Release:
    speed = health.speed or 0
    best = max(speed, candidate.baselines.get(candidate.profile, 0))
    baselines = {**candidate.baselines, candidate.profile: best}
    release = replace(candidate, number=record.next_number(), baseline=speed, baselines=baselines)
    record.commit(release)
    return release


def _rejection(candidate: Release, health: Health) -> Problem:
    container = server.inspect()
    hint = "The server's last lines are above. Mend the profile or the image, and try again."
    if health.verdict.name == "slow":
        hint = "If that speed is expected, pass --accept-slower, and lower the profile's MIN_TPS."
    cause = f"failed the gate as {health.verdict.name}: {health.verdict.reason}"
    return Problem(candidate.profile, cause, hint, container.last_lines() if container else ())


def _fall_back(node: Node, failure: Failure) -> Failure:
    """Restore the previous release, and say how things stand."""
    try:
        previous = recovery.restore(node)
        if previous is None:
            outcome = Problem(
                "", "the first deploy failed, so the server is stopped", "Its downloads are kept."
            )
            return Failure(Exit.UNHEALTHY, *failure.problems, outcome)
        health = gate.verify(node, previous.baselines)
    except (Failure, OSError) as error:
        return Failure(Exit.UNHEALTHY, *failure.problems, *as_failure(error).problems)
    if health.verdict.name == "ok":
        report("restored", f"{previous.profile} answers again: {health.speed:.1f} tok/s")
        return Failure(Exit.ROLLED_BACK, *failure.problems)
    cause = f"is back, and is {health.verdict.name}: {health.verdict.reason}"
    return Failure(
        Exit.UNHEALTHY, *failure.problems, Problem(previous.profile, cause, "Run validate-reboot.")
    )
