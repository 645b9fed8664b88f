"""The usual change: replace the server with a verified release, or leave the old one serving."""

from contextlib import suppress
from dataclasses import replace

from ..adopt import backup
from ..errors import Failure, refusal
from ..probe.health import Health
from ..progress import report
from ..resources.base import Outcome
from ..servers import recovery
from ..stack import memlock, neighbours, release_files, server
from ..state import access, disk, releases
from ..state.releases import Release
from ..verdict import Verdict
from . import gate
from .compare import BuildComparison
from .losses import LossGuard
from .plan import changed_checks, changed_settings, describe_start, keeps_server, own_services
from .result import ChangeResult
from .transaction import Transaction


def apply(tx: Transaction) -> ChangeResult:
    candidate = tx.choose()
    if not tx.request.is_deploy:  # a deploy has printed its own plan
        start, *losses = describe_start(candidate)
        report("plan", start, tuple(losses))
    candidate = tx.prepare(candidate)
    with tx.server_lock():
        candidate = _with_running_limit(tx, candidate)
        outcomes = release_files.differences(tx.node, candidate, tx.change.secrets_env)
        if server.is_hand_built():  # a diff of its files could show secrets
            outcomes = [Outcome(it.label, ("replaces the hand-built one",)) for it in outcomes]
        current = releases.current()
        if tx.request.is_deploy and current and not any(it.differences for it in outcomes):
            outcomes += own_services(tx.node, current)
        outcomes += changed_settings(current.settings if current else None, candidate.settings)
        outcomes += changed_checks(current, candidate)
        restart = _needs_restart(tx, candidate)
        guard, comparison = LossGuard(tx, candidate), None
        if tx.request.most_loss is not None and current:
            comparison = BuildComparison(tx, candidate, guard, tx.request.most_loss)
        tx.drain()
        guard.check_the_old_server()
        tx.protect_edits()
        access.write_deployed(tx.node)  # this backs up an edited secrets.env
        running = None if restart else _commit_if_healthy(tx, candidate, outcomes, guard)
        try:
            release, health = running or _swap(tx, candidate, outcomes, guard, comparison)
        except Failure as failure:
            raise guard.explained(failure) from None
    if tx.request.action == "switch-profile":
        release_files.write_config(tx.node, release)
    is_chosen_anew = restart and tx.request.action in ("deploy", "switch-profile")
    if is_chosen_anew and (started := server.inspect()) and (cause := memlock.failure(started)):
        report("note", cause.text, (cause.fix,))
    disk.create_reserve()
    result = ChangeResult(release.number, str(release.image), health, tx.downtime, outcomes)
    return comparison.add_to(result) if comparison else result


def preflight_only(tx: Transaction) -> ChangeResult:
    """Prepare the release and stop there. Every node of a fleet does this before any node is changed."""
    ready = tx.prepare(tx.choose())
    report("ready", f"{ready.profile} on {ready.image} passed the preflight")
    health = Health(Verdict("unknown", "only the preflight was run"))
    serving, image = releases.next_number() - 1, ready.image
    return ChangeResult(serving, str(image), health, None, [], preflight_only=True, prepared=image)


def _with_running_limit(tx: Transaction, candidate: Release) -> Release:
    """The free RAM differs from minute to minute, which is no reason for a restart."""
    current = releases.current()
    kept = replace(candidate, cache_ram=current.cache_ram) if current else candidate
    return kept if kept != candidate and not _needs_restart(tx, kept) else candidate


def _needs_restart(tx: Transaction, candidate: Release) -> bool:
    current = releases.current()
    if not tx.request.may_keep_server or not current:
        return True
    is_new_key = tx.change.secrets_env not in (None, access.deployed(tx.node))
    return is_new_key or not keeps_server(tx.node, current, candidate)


def _commit_if_healthy(
    tx: Transaction, candidate: Release, outcomes: list[Outcome], guard: LossGuard
) -> tuple[Release, Health] | None:
    """Commit a release whose server is running already. Return None if that is faulty."""
    health = tx.verify(candidate)
    if health.verdict.name == "busy":
        raise refusal("", "the server is too busy to be verified", "Try again later.")
    if health.verdict.name != "ok":
        report("note", f"the running server is {health.verdict.name}, so it will be restarted")
        return None
    try:
        candidate = guard.check_the_new_server(candidate, was_kept=True)
    except Failure as failure:  # it was started by hand. Only a restart can be rolled back.
        report("note", f"{failure}, so it will be restarted")
        return None
    tx.hold.close()  # whatever follows, this server stays
    server.STOPPED.unlink(missing_ok=True)
    with tx.server_kept():
        release_files.write(tx.node, candidate)
        for outcome in outcomes:
            outcome.announce()
        _converge_neighbours(tx)
        return tx.commit(candidate, health)


def _converge_neighbours(tx: Transaction) -> None:
    if tx.request.starts_neighbours:
        neighbours.converge(tx.node)
        neighbours.require_well()


def _swap(
    tx: Transaction,
    candidate: Release,
    outcomes: list[Outcome],
    guard: LossGuard,
    comparison: BuildComparison | None,
) -> tuple[Release, Health]:
    with tx.server_stopped():
        if server.is_hand_built() and (hand_built := backup.load()):
            backup.stop_restarters(hand_built)
            backup.remove_stack(hand_built, tx.node)
        release_files.write(tx.node, candidate, tx.change.secrets_env)
        for outcome in outcomes:
            outcome.announce()
        tx.start(candidate)
        health = gate.require_ok(candidate.profile, tx.verify(candidate))
        candidate = guard.check_the_new_server(candidate)
        if comparison:
            candidate = comparison.require_as_good(candidate, health)
        _converge_neighbours(tx)
        committed = tx.commit(candidate, health)
    with suppress(OSError):  # it is committed, so a recovery would only start it again
        recovery.end()
    return committed
