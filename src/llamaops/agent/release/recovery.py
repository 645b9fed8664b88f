"""Going back to the last verified release: after a failed gate, a dead runner or a power cut."""

from .. import server, store
from ..progress import report
from ..settings import Node
from . import record, stack
from .record import Release

# While this exists, the stack's files may be an unverified release's. Its content does not matter.
PENDING = store.STATE / "pending"


def restore(node: Node) -> Release | None:
    """Start the last verified release; with none, leave no server. The caller holds the lock."""
    release = record.current()
    server.remove()
    if release:
        report("restoring", f"release {release.number} ({release.profile})")
        stack.put(node, release)
        server.start(node)
    else:
        node.compose_file.unlink(missing_ok=True)
        node.env_file.unlink(missing_ok=True)
    PENDING.unlink(missing_ok=True)
    return release
