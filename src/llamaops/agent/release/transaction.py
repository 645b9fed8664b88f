"""The one routine that changes the server: it commits a verified release, or restores the last."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from .. import clock
from ..adopt import backup
from ..bench.speed_change import SpeedChange
from ..errors import Exit, Failure, Problem, as_failure, refusal
from ..probe import gate
from ..probe.health import Health
from ..progress import report
from ..resources.base import Outcome
from ..stack import edits, release_files, server
from ..state import access, disk, history, lock, releases
from ..state.change import Change
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system import processes
from ..system.files import read_text
from . import drain, preflight, recovery
from .compare import BuildComparison
from .plan import candidate_for, still_passed_over
from .result import ChangeResult

HAND_BUILT = "the hand-built stack"
OUTCOMES = {Exit.REFUSED: "refused", Exit.ROLLED_BACK: "rolled back", Exit.UNHEALTHY: "failed"}


class Transaction:
    """The caller holds the lock's `change` scope. SIGINT cancels."""

    def __init__(self, node: NodeSettings, change: Change) -> None:
        self.node, self.change, self.request = node, change, change.request
        self.candidate: Release | None = None
        self.stopped_at: float | None = None
        self.downtime: float | None = None
        self.contest: BuildComparison | None = None
        self.shifts: tuple[SpeedChange, ...] = ()

    def perform(self) -> ChangeResult:
        try:
            disk.make_room()
            if releases.PENDING.exists():
                recovery.recover(self.node)
            access.drop_unused_keys(self.node)
            done = self._attempt()
        except (Exception, KeyboardInterrupt) as error:
            ignore_cancel()
            failure = _as_failure(error)
            code = self._exit_code(failure)
            self._record(OUTCOMES[code], reason=str(failure.problems[0]))
            raise Failure(code, *failure.problems) from None
        self._conclude(done)
        return done

    def _exit_code(self, failure: Failure) -> Exit:
        if failure.code in (Exit.ROLLED_BACK, Exit.UNHEALTHY):
            return failure.code
        return Exit.UNHEALTHY if self.stopped_at else Exit.REFUSED

    def _conclude(self, done: ChangeResult) -> None:
        self._record("ok", done)

    def _attempt(self) -> ChangeResult:
        files = edits.on_disk(self.node)
        self.candidate = candidate_for(self.node, self.change)
        self.candidate = preflight.prepare(self.node, self.change, self.candidate)
        with lock.hold("server", str(self.change), wait=lock.LONG_WAIT):
            outcomes = release_files.differences(self.node, self.candidate, self.change.secrets_env)
            if server.is_hand_built():  # a diff of its files could show secrets
                outcomes = [Outcome(o.label, ("replaces the hand-built one",)) for o in outcomes]
            restart = self._needs_restart(self.candidate, outcomes)
            if restart:
                self._drain()
            if self.request.most_loss is not None and (current := releases.current()):
                self.contest = BuildComparison(self.node, current, self.request.most_loss)
                self._drain()
            if not self.request.force:
                edits.refuse_if_changed(files)  # the preflight may have taken an hour
            edits.back_up(self.node, releases.current())
            access.write_deployed(self.node)  # an edited one is backed up now
            adopted = None if restart else self._verify_running(self.candidate)
            release, health = adopted or self._swap(self.candidate, outcomes)
        if self.request.action == "switch-profile":
            release_files.write_config(self.node, release)
        disk.create_reserve()
        return ChangeResult(
            release.number, str(release.image), health, self.downtime, outcomes, self.shifts
        )

    def _drain(self) -> None:
        if not self.request.now:
            drain.drain(self.node)

    def _needs_restart(self, candidate: Release, outcomes: list[Outcome]) -> bool:
        container, current = server.inspect(), releases.current()
        if self.request.action not in ("deploy", "start") or not current:
            return True
        if not container or not container.running or any(o.differences for o in outcomes):
            return True
        if self.change.secrets_env not in (None, access.deployed(self.node)):
            return True
        dropped = current.values.keys() - candidate.values.keys()
        return candidate.compose != current.compose or bool(dropped & container.env.keys())

    def _verify_running(self, candidate: Release) -> tuple[Release, Health] | None:
        """A server that already is the release has only the gate to pass. If it fails, None."""
        health = self._verify(candidate)
        if health.verdict.name == "busy":
            raise refusal("", "the server is too busy to be verified", "Try again later.")
        if health.verdict.name != "ok":
            report("note", f"the running server is {health.verdict.name}, so it is started anew")
            self._drain()
            return None
        server.STOPPED.unlink(missing_ok=True)
        return self._commit(candidate, health)

    @contextmanager
    def _downtime(self) -> Iterator[None]:
        """Take the old server off the card. If anything then fails, put it back."""
        try:
            self.stopped_at = clock.monotonic()
            recovery.begin(self.node, self.change.who, str(self.request))
            drain.stop_and_free_gpu(self.node)
            yield
        except (Exception, KeyboardInterrupt) as error:
            ignore_cancel()
            raise self._fall_back(_as_failure(error)) from None

    def _swap(self, candidate: Release, outcomes: list[Outcome]) -> tuple[Release, Health]:
        with self._downtime():
            if server.is_hand_built() and (hand_built := backup.load()):
                backup.stop_restarters(hand_built)
                backup.remove_stack(hand_built, self.node)
            release_files.write(self.node, candidate, self.change.secrets_env)
            for outcome in outcomes:
                outcome.announce()
            self._start(candidate)
            health = gate.require_ok(candidate.profile, self._verify(candidate))
            if self.contest:
                self.shifts = tuple(self.contest.judge(candidate, self._baselines(candidate)))
            committed = self._commit(candidate, health)
        with suppress(OSError):  # it is committed, so a recovery would only start it again
            recovery.end()
        return committed

    def _start(self, candidate: Release) -> None:
        report("starting", f"{candidate.profile} on {candidate.image}")
        server.start(self.node)
        self._wait_for_load()

    def _wait_for_load(self) -> None:
        loaded = gate.wait_for_load(self.node)
        self.downtime = clock.monotonic() - self.stopped_at if loaded and self.stopped_at else None

    def _baselines(self, candidate: Release) -> dict[str, float]:
        """Each profile's, as they stand for this change."""
        baselines = releases.baselines()
        if self.request.accept_slower:
            baselines.pop(candidate.profile, None)
        return baselines

    def _earlier(self, candidate: Release) -> Release | None:
        """The latest kept release that is the same one, unless its baseline is to be forgotten."""
        same = (release for release in releases.list_releases() if release.is_same_as(candidate))
        return next(same, None) if candidate.profile in self._baselines(candidate) else None

    def _verify(self, candidate: Release) -> Health:
        is_first_start = not self._earlier(candidate)
        return gate.verify(
            self.node, self._baselines(candidate), candidate, baseline=is_first_start
        )

    def _commit(self, candidate: Release, health: Health) -> tuple[Release, Health]:
        """Starting the current release again makes no new one."""
        ignore_cancel()
        baselines, earlier = self._baselines(candidate), self._earlier(candidate)
        if not earlier:  # an earlier one's could undo a lowering that the operator has agreed to
            baselines[candidate.profile] = max(
                health.speed or 0, baselines.get(candidate.profile, 0)
            )
        release = replace(
            candidate,
            number=earlier.number
            if earlier and earlier == releases.current()
            else releases.next_number(),
            baseline=earlier.baseline if earlier else health.speed or 0,
            baselines=baselines,
            passed_over=still_passed_over(candidate, self.change.offer),
        )
        access.stage(self.node, read_text(self.node.secrets_file) or "", release.number)
        if release != releases.current():
            releases.commit(release)
        access.drop_unused_keys(self.node)
        return release, replace(health, baseline=baselines[candidate.profile])

    def _fall_back(self, failure: Failure) -> Failure:
        try:
            self._restore()
        except (Failure, OSError) as error:
            return Failure(Exit.UNHEALTHY, *failure.problems, *as_failure(error).problems)
        return Failure(Exit.ROLLED_BACK, *failure.problems)

    def _restore(self) -> Health:
        """Start the previous release, and verify that too."""
        previous = recovery.restore(self.node)
        if previous is None and not server.is_hand_built():
            cause = "the first deploy failed, so no server runs"
            raise Failure(Exit.UNHEALTHY, Problem("", cause, "Its downloads are kept."))
        self._wait_for_load()
        health = gate.verify(self.node, releases.baselines())
        name = previous.profile if previous else HAND_BUILT
        if not health.verdict.healthy:
            cause = f"is back, and is {health.verdict.name}: {health.verdict.reason}"
            raise Failure(Exit.UNHEALTHY, Problem(name, cause, "Run doctor."))
        report("restored", f"{name} answers again: {health.pace or 'it is busy'}")
        return health

    def _record(self, outcome: str, done: ChangeResult | None = None, reason: str = "") -> None:
        history.add(
            history.Entry(
                self.change.who,
                str(self.request),
                outcome,
                release=done.release if done else None,
                profile=self.candidate.profile if self.candidate else "",
                image=str(self.candidate.image) if self.candidate else "",
                speed=done.health.speed if done else None,
                downtime=self.downtime,
                reason=reason,
            )
        )


def ignore_cancel() -> None:
    """A commit or a restore is not cancelled."""
    processes.ignore_interrupts()


def _as_failure(error: Exception | KeyboardInterrupt) -> Failure:
    if isinstance(error, KeyboardInterrupt):
        return Failure(
            Exit.REFUSED, Problem("", "the change was cancelled", "Its downloads are kept.")
        )
    return as_failure(error)
