"""Going back to the last verified release: after a failed gate, a dead runner or a power cut."""

from .. import disk, history, lock, server, store
from ..progress import report
from ..settings import Node
from ..system import sync_folder
from . import record, stack
from .record import Release

# While this exists, the stack may be an unverified release. Its content only serves the history.
PENDING = store.STATE / "pending.json"


def begin(who: str, action: str) -> None:
    store.save(PENDING, history.Entry(who, action, "interrupted"))
    server.STOPPED.unlink(missing_ok=True)


def end() -> None:
    PENDING.unlink(missing_ok=True)
    sync_folder(PENDING.parent)


def restore(node: Node) -> Release | None:
    """Start the last verified release; with none, leave no server. The caller holds the lock."""
    disk.make_room()
    release = record.current()
    server.remove()
    if release:
        report("restoring", f"release {release.number}, {release.profile}")
        stack.put(node, release)
    else:
        node.compose_file.unlink(missing_ok=True)
        node.env_file.unlink(missing_ok=True)
    end()  # from here on, a start that fails is a fault like any other: the watchdog's to heal
    if release:
        server.start(node)
    return release


def recover(node: Node) -> bool:
    """Undo a change that nobody is finishing. Run at boot, when a runner dies, and by the watchdog.

    True if that started a server.
    """
    with lock.hold("server", "the recovery from an interrupted change", wait=lock.LONG_WAIT):
        if not PENDING.exists():
            return False
        disk.make_room()
        entry = store.load(PENDING, history.Entry)
        history.add(entry or history.Entry("unknown", "a change", "interrupted"))
        return restore(node) is not None
