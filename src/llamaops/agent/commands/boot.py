"""What systemd runs when the node boots and shuts down."""

from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace

from .. import clock
from ..errors import Failure
from ..probe.health import Health
from ..progress import report
from ..servers import heal, recovery, request_log
from ..servers.deployed import DeployedServer
from ..servers.drain import drain
from ..servers.verify import always, verify
from ..stack import release_files, server
from ..stack.hold import Hold
from ..state import access, disk, history, lock, releases, settings, store
from ..state.settings import NodeSettings
from ..upgrades import run as upgrades

HANDOVER_SECONDS = (
    3  # from the end of the start at boot until the post-boot check holds the clients
)


def start_stack() -> None:
    node = settings.installed()
    recovery.recover(node)
    with lock.hold("server", "the start at boot", wait=lock.LONG_WAIT):
        if not (release := releases.current()):
            if release_files.lost_releases(node) and not server.STOPPED.exists():
                server.start(node)
                recovery.start_neighbours(node, only_if_changed=False)
            return
        disk.make_room()
        access.write_deployed(node)
        with suppress(OSError):
            release_files.select_models(node, release)
        with closing(Hold(node, linger=HANDOVER_SECONDS)) as hold:
            if not server.STOPPED.exists():
                _start(node, hold)
            recovery.start_neighbours(node, only_if_changed=False)


def _start(node: NodeSettings, hold: Hold) -> None:
    hold.begin()
    try:
        server.start(node)
    except Failure:  # the files on disk may be damaged, or half edited
        recovery.restore_over_edits(node)
    hold.begin()


def stop_stack() -> None:
    server.stop()


def check_speed() -> None:
    """Verify the server after a boot, before any client reaches it, and later measure it again.

    A server can be slow after a boot, until it is restarted.
    """
    node = settings.installed()
    due = clock.monotonic() + node.postboot_delay
    with _server_lock(), closing(Hold(node)) as hold:
        if not server.STOPPED.exists():
            hold.begin()
        health = verify(DeployedServer(node))
        if health.verdict.name == "slow" and clock.monotonic() < due:  # the boot may still be busy
            clock.sleep(max(due - clock.monotonic(), 0))
            health = verify(DeployedServer(node))
        needs_restart = health.is_curable and health.verdict.name != "down"
        if needs_restart:
            _restart(node, health, hold)
    store.cache_bytecode()
    upgrades.report_interruption(node)
    if not needs_restart:
        is_due = clock.monotonic() >= due
        clock.sleep(max(due - clock.monotonic(), 0))
        _check_again(node, health if is_due else None)


def _check_again(node: NodeSettings, known: Health | None) -> None:
    with _server_lock(), closing(Hold(node)) as hold:
        request_log.catch_up(DeployedServer(node))
        health = known or verify(DeployedServer(node), stays_in_queue=always)
        is_forced = node.postboot_always_restart and health.verdict.name != "stopped"
        is_slow = health.verdict.name == "slow" and health.is_curable
        if not is_slow and not (is_forced and server.inspect()):
            report("left alone", _describe(health))
            return
        _restart(node, health, hold)


def _server_lock() -> AbstractContextManager[None]:
    return lock.hold("server", "the post-boot check", wait=lock.LONG_WAIT)


def _restart(node: NodeSettings, health: Health, hold: Hold) -> None:
    report("restarting", _describe(health))
    hold.begin()
    if health.verdict.name not in ("garbage", "wedged"):
        with suppress(Failure):
            drain(DeployedServer(node))
    if health.is_curable:
        after = heal.restart(DeployedServer(node), hold)
    else:  # it is healthy, so a profile that was switched by hand stays
        server.restart()
        after = verify(DeployedServer(node))
    report("restarted", _describe(after))
    outcome = "failed" if after.verdict.is_fault else "ok"
    entry = history.Entry("post-boot check", "restart", outcome, profile=after.profile)
    history.add(replace(entry, speed=after.speed, reason=f"it was {_describe(health)}"))


def _describe(health: Health) -> str:
    if health.verdict.name == "ok":
        return f"ok at {health.speed:.1f} tok/s"
    return f"{health.verdict.name} ({health.verdict.reason})"
