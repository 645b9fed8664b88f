"""Going back to the last verified release: after a failed gate, a dead runner or a power cut."""

from ..adopt import backup
from ..errors import Failure, as_failure
from ..progress import report
from ..stack import edits, neighbours, release_files, server
from ..state import access, disk, history, lock, owned, releases, store
from ..state.releases import PENDING, Release
from ..state.settings import NodeSettings
from ..system.files import sync_folder, write_text

# Exists once the latest change has touched the server, and holds the `fingerprint` from before.
BEGAN_FROM = store.RUNTIME / "began-from"


def fingerprint(node: NodeSettings) -> str:
    """Return a value that changes when a change commits."""
    release = releases.current()
    return f"{release.number if release else 0} {store.digest(access.deployed(node))}"


def begin(node: NodeSettings, who: str, action: str) -> None:
    write_text(BEGAN_FROM, fingerprint(node))
    store.save(PENDING, history.Entry(who, action, "interrupted"))
    server.STOPPED.unlink(missing_ok=True)


def end() -> None:
    PENDING.unlink(missing_ok=True)
    sync_folder(PENDING.parent)


def restore(node: NodeSettings) -> Release | None:
    """Start the last verified release, or else the hand-built stack if any.

    The caller holds the lock.
    """
    disk.make_room()
    access.drop_unused_keys(node)
    release, hand_built = releases.current(), backup.load()
    server.remove()
    if hand_built and not release:
        report("restoring", "release 0, the hand-built stack")
        backup.restore_stack(hand_built, node)
        backup.restore_units(hand_built, node)
        end()
        return None
    if hand_built and server.is_hand_built():
        backup.remove_stack(hand_built, node)
    if release:
        report("restoring", f"release {release.number}, {release.profile}")
        release_files.write_back(node, release)
    else:
        neighbours.forget(keep=())
        for path in filter(owned.has, node.release_files):
            owned.remove(path)
        access.delete()
    end()  # from here on, a failed start is an ordinary fault, which the watchdog heals
    if release:
        server.start(node)
        start_neighbours(node, only_if_changed=True)
    return release


def start_neighbours(node: NodeSettings, *, only_if_changed: bool) -> None:
    """Start the other services. A failure is only reported, since the server works without them."""
    try:
        neighbours.converge(node, only_if_changed=only_if_changed)
    except (Failure, OSError) as error:
        problem = as_failure(error).problems[0]
        report("warning", f"the other services did not start: {problem}", problem.details)


def restore_over_edits(node: NodeSettings) -> None:
    """Back up the files on disk, and restore the release in their place. The caller holds the lock."""
    disk.make_room()
    edits.back_up(node, releases.current())
    restore(node)


def recover(node: NodeSettings) -> None:
    """Undo an interrupted change. This runs at boot, when a runner dies, and in the watchdog."""
    with lock.hold("server", "the recovery from an interrupted change", wait=lock.LONG_WAIT):
        if PENDING.exists():
            undo_interrupted(node)


def undo_interrupted(node: NodeSettings) -> None:
    """Restore the last release, and add one history entry for all attempts.

    The caller holds the lock.
    """
    entry = store.load(PENDING, history.Entry)
    try:
        restore(node)
    finally:
        if not PENDING.exists():
            history.add(entry or history.Entry("unknown", "a change", "interrupted"))
