"""What systemd runs when the node boots and shuts down."""

from contextlib import suppress
from dataclasses import replace

from .. import clock
from ..errors import Failure
from ..probe.health import Health
from ..progress import report
from ..servers import heal, recovery
from ..servers.deployed import DeployedServer
from ..servers.verify import verify
from ..stack import release_files, server
from ..state import access, disk, history, lock, releases, settings, store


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
        try:
            if not server.STOPPED.exists():
                server.start(node)
        except Failure:  # the files on disk may be damaged, or half edited
            recovery.restore_over_edits(node)
        recovery.start_neighbours(node, only_if_changed=False)


def stop_stack() -> None:
    server.stop()


def check_speed() -> None:
    """Measure the server after a boot, and restart it if it is slow.

    A server can be slow after a boot, until it is restarted.
    """
    node = settings.installed()
    store.cache_bytecode()
    clock.sleep(node.postboot_delay)
    with lock.hold("server", "the post-boot check", wait=lock.LONG_WAIT):
        health = verify(DeployedServer(node))
        forced = node.postboot_always_restart and health.verdict.name != "stopped"
        is_slow = health.verdict.name == "slow" and health.is_curable
        if not is_slow and not (forced and server.inspect()):
            report("left alone", _describe(health))
            return
        report("restarting", _describe(health))
        if health.is_curable:
            after = heal.restart(DeployedServer(node))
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
