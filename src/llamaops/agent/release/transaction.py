"""The steps of a change to the server: prepare, drain, stop, start, verify, and commit or restore.

The routines that put them in order are in `apply.py`, `trial.py` and `release_zero.py`.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from .. import clock
from ..errors import Exit, Failure, Problem, as_failure
from ..probe.health import Health
from ..progress import report
from ..servers import causes, recovery, request_log
from ..servers.deployed import DeployedServer
from ..servers.drain import drain
from ..servers.verify import verify
from ..stack import edits, endpoint, release_files, server
from ..stack.hold import Hold
from ..state import (
    access,
    disk,
    history,
    last_verdict,
    lock,
    own_checks,
    releases,
    settings,
    speeds,
)
from ..state.change import Change
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system import processes
from ..system.files import read_text
from . import gate, preflight
from .candidate import candidate_for, still_passed_over
from .free_gpu import stop_and_free_gpu
from .result import ChangeResult

HAND_BUILT = "the hand-built stack"
OUTCOMES = {Exit.REFUSED: "refused", Exit.ROLLED_BACK: "rolled back", Exit.UNHEALTHY: "failed"}


class Transaction:
    """One change. The caller holds the `change` lock, and SIGINT cancels the change."""

    def __init__(self, node: NodeSettings, change: Change) -> None:
        self.node, self.change, self.request = node, change, change.request
        self.hold = Hold(node)
        self.candidate: Release | None = None
        self.stopped_at: float | None = None
        self.downtime: float | None = None
        self._files_before: dict[Path, str] = {}
        self._suspects: list[Release] = []  # each has failed as a damaged model would

    def run(self, routine: Callable[["Transaction"], ChangeResult]) -> ChangeResult:
        """Run a routine, add its outcome to the history, and give a failure its exit code."""
        try:
            disk.make_room()
            if releases.PENDING.exists():
                recovery.recover(self.node)
            access.drop_unused_keys(self.node)
            secrets_before = access.deployed(self.node)
            result = self._with_sound_models(routine)
        except (Exception, KeyboardInterrupt) as error:
            ignore_cancel()
            failure = _as_failure(error)
            code = self._exit_code(failure)
            self._record(OUTCOMES[code], reason=str(failure.problems[0]))
            raise Failure(code, *failure.problems) from None
        if result.trial:
            self._record("tried", reason=result.trial.failure)
        elif not result.preflight_only:
            self._record(
                "ok", result, access.key_change(secrets_before, access.deployed(self.node))
            )
            result = replace(result, waited=self.hold.waited)
            with suppress(Failure):  # the change has succeeded, even if Docker is silent now
                return replace(result, endpoint=endpoint.current())
        return result

    def choose(self) -> Release:
        """Work out which release the request asks for."""
        self._files_before = edits.on_disk(self.node)
        self.candidate = candidate_for(self.node, self.change)
        self._record_old_settings(self.candidate)
        if self.candidate.own_checks == self.change.desired.own_checks.digest:
            own_checks.save(self.change.desired.own_checks)
        self.node = self.node.with_gate(self.candidate.settings)
        return self.candidate

    def prepare(self, candidate: Release) -> Release:
        """Download, build and check a release while the old server still runs."""
        self.candidate = preflight.prepare(self.node, self.change, candidate)
        return self.candidate

    @contextmanager
    def server_lock(self) -> Iterator[None]:
        """Take the server. Requests that come after `drain` wait until the end of the block."""
        with lock.hold("server", str(self.change), wait=lock.LONG_WAIT), closing(self.hold):
            yield

    def drain(self) -> None:
        self.hold.begin()
        if not self.request.now:
            drain(DeployedServer(self.node))
        request_log.catch_up(DeployedServer(self.node))

    def protect_edits(self) -> None:
        """Back up hand edits. Refuse if one was made during the preflight, which can take an hour."""
        if not self.request.force:
            edits.refuse_if_changed(self._files_before)
        edits.back_up(self.node, releases.current())

    @contextmanager
    def server_stopped(self) -> Iterator[None]:
        """Stop the old server. If the block fails, restore that server."""
        try:
            self.stopped_at = clock.monotonic()
            recovery.begin(self.node, self.change.who, str(self.request))
            stop_and_free_gpu(settings.installed())
            yield
        except (Exception, KeyboardInterrupt) as error:
            ignore_cancel()
            raise self._fall_back(_as_failure(error)) from None

    @contextmanager
    def server_kept(self) -> Iterator[None]:
        """Leave the server running. If the block fails, restore the files and the other services."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            ignore_cancel()
            if current := releases.current():
                release_files.write_back(self.node, current)
                recovery.start_neighbours(self.node, only_if_changed=True)
            raise Failure(Exit.ROLLED_BACK, *_as_failure(error).problems) from None

    def start(self, candidate: Release) -> None:
        report("starting", f"{candidate.profile} on {candidate.image}")
        server.start(self.node)
        self.wait_for_load(candidate)

    def wait_for_load(self, release: Release | None) -> None:
        self.hold.begin()  # the new server may have another port
        loaded = gate.wait_for_load(self.node, release)
        self.downtime = clock.monotonic() - self.stopped_at if loaded and self.stopped_at else None

    def baselines(self, candidate: Release) -> dict[str, float]:
        """Return each profile's baseline. With --accept-slower, the candidate's is left out."""
        baselines = releases.baselines()
        if self.request.accept_slower:
            for member in candidate.members:
                baselines.pop(member.profile, None)
        return baselines

    def verify(self, candidate: Release) -> Health:
        """Put the running server through the gate. A release's first start sets its baseline."""
        is_new = not self._matching_release(candidate)
        deployed = DeployedServer(self.node, self.baselines(candidate))
        health = gate.verify_release(deployed, candidate, is_new=is_new)
        self._suspects += [candidate] if causes.may_be_damage(health) else []
        return health

    def commit(self, candidate: Release, health: Health) -> tuple[Release, Health]:
        """Save a verified release as the current one.

        Restarting the current release makes no new one.
        """
        ignore_cancel()
        baselines, earlier = self.baselines(candidate), self._matching_release(candidate)
        measured = {it.profile: it.speed for it in health.models} or {
            candidate.profile: health.speed
        }
        if not earlier:  # only a new release may raise one, so a rollback keeps a lowered baseline
            baselines |= {
                name: max(it or 0, baselines.get(name, 0)) for name, it in measured.items()
            }
        is_current = earlier == releases.current()
        release = replace(
            candidate,
            number=earlier.number if earlier and is_current else releases.next_number(),
            baseline=earlier.baseline if earlier else health.speed or 0,
            baselines=baselines,
            measured=earlier.measured if earlier else {k: v or 0 for k, v in measured.items()},
            passed_over=still_passed_over(candidate, self.change.desired),
        )
        access.stage(self.node, read_text(self.node.secrets_file) or "", release.number)
        if release != releases.current():
            releases.commit(release)
        release_files.write_settings(release)
        own_checks.keep_only({it.own_checks for it in releases.list_releases()})
        access.drop_unused_keys(self.node)
        for name, speed in measured.items():
            speeds.add(name, "probe", speed, occasion=f"release {release.number}")
        models = tuple(replace(it, baseline=baselines[it.profile]) for it in health.models)
        first = baselines[next(iter(measured))]
        return release, replace(health, baseline=first, models=models, checks=release.checks)

    def restore(self) -> Health:
        """Start the previous release, and verify that too."""
        previous = recovery.restore(self.node)
        self.node = settings.installed()
        if previous is None and not server.is_hand_built():
            cause = "the first deploy failed, so no server runs"
            raise Failure(Exit.UNHEALTHY, Problem("", cause, "Its downloads are kept."))
        self.wait_for_load(previous)
        health = verify(DeployedServer(self.node))
        self._suspects += [previous] if previous and causes.may_be_damage(health) else []
        name = previous.profile if previous else HAND_BUILT
        if not health.verdict.healthy:
            cause = f"was restored, but is {health.verdict}"
            raise Failure(Exit.UNHEALTHY, Problem(name, cause, "Run doctor."))
        report("restored", f"{name} answers again: {health.pace or 'it is busy'}")
        return health

    def _record_old_settings(self, candidate: Release) -> None:
        """Give a release of version 0.1 the settings that it runs with, so that a rollback has them."""
        current = releases.current()
        if current and not current.settings and candidate.settings:
            releases.commit(replace(current, settings=settings.installed().gate))

    def _with_sound_models(self, routine: Callable[["Transaction"], ChangeResult]) -> ChangeResult:
        """Run a routine. If a start fails and a model is damaged, run it again, which fetches that."""
        try:
            return routine(self)
        except Failure as failure:
            damage = causes.hash_models(self.node, self._suspects)
            if not damage:
                raise
            report("note", f"{damage.text}, so the change is tried again")
            processes.allow_interrupts()
            try:
                return routine(self)
            except Failure as second:
                is_untouched = second.code not in (Exit.ROLLED_BACK, Exit.UNHEALTHY)
                raise Failure(
                    failure.code if is_untouched else second.code, *second.problems
                ) from None

    def _matching_release(self, candidate: Release) -> Release | None:
        """Find the latest kept release that equals the candidate, unless its baseline is being reset."""
        same = (release for release in releases.list_releases() if release.is_same_as(candidate))
        is_known = all(it.profile in self.baselines(candidate) for it in candidate.members)
        return next(same, None) if is_known else None

    def _fall_back(self, failure: Failure) -> Failure:
        try:
            if self.request.unattended:
                self._let_good_answers_finish()
            self.restore()
        except (Failure, OSError) as error:
            return Failure(Exit.UNHEALTHY, *failure.problems, *as_failure(error).problems)
        return Failure(Exit.ROLLED_BACK, *failure.problems)

    def _let_good_answers_finish(self) -> None:
        """Drain the server that has failed, for up to an hour, unless its answers are garbage."""
        last = last_verdict.overall()
        if not last or last.verdict.name != "garbage":
            with suppress(Failure):
                drain(DeployedServer(self.node), max(self.node.drain_seconds, 3600))

    def _exit_code(self, failure: Failure) -> Exit:
        if failure.code in (Exit.ROLLED_BACK, Exit.UNHEALTHY):
            return failure.code
        return Exit.UNHEALTHY if self.stopped_at else Exit.REFUSED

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
    """Ignore `cancel` from now on. A commit or a restore must finish."""
    processes.ignore_interrupts()


def _as_failure(error: Exception | KeyboardInterrupt) -> Failure:
    if isinstance(error, KeyboardInterrupt):
        return Failure(
            Exit.REFUSED, Problem("", "the change was cancelled", "Its downloads are kept.")
        )
    return as_failure(error)
