"""The server's API key.

It changes only when a release commits, and a rollback never restores an old one.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..profile import dotenv
from ..progress import counted, report
from ..system.files import read_text, write_text
from . import owned, releases, store
from .settings import NodeSettings

RECORD = Path("/etc/llamaops/access.json")


@dataclass(frozen=True)
class Access:
    """Two texts of secrets.env. The new one applies once `release` is committed."""

    old: str = field(repr=False)
    new: str = field(repr=False)
    release: int = 0


def deployed(node: NodeSettings) -> str:
    """Return the secrets.env that was last deployed with success. With no record, read the file."""
    if not (access := store.load(RECORD, Access)):
        return read_text(node.secrets_file) or ""
    is_committed = access.old == access.new or (
        (release := releases.current()) is not None and release.number >= access.release
    )
    return access.new if is_committed else access.old


def key_in(text: str | None) -> str:
    return dotenv.values(text or "").get("LLAMA_API_KEY", "")


def deployed_key(node: NodeSettings) -> str:
    return key_in(deployed(node))


def key_change(before: str, after: str) -> str:
    """Say how the API keys differ between two texts of secrets.env, and show none of them."""
    old, new = (set(filter(None, key_in(text).split(","))) for text in (before, after))
    if old and not new:
        return "the API key is removed, so anyone can use the server"
    if new and not old:
        return "an API key is added, and every client needs it"
    changes = {"added": len(new - old), "revoked": len(old - new)}
    return ", ".join(
        f"{counted(count, 'API key')} {verb}" for verb, count in changes.items() if count
    )


def stage(node: NodeSettings, text: str, release: int) -> None:
    """Record a new secrets.env just before its release commits, so that a kill keeps both or neither."""
    if (access := Access(deployed(node), text, release)).old != text or not RECORD.exists():
        store.save(RECORD, access, mirrored=True)


def drop_unused_keys(node: NodeSettings) -> None:
    """Keep only the deployed key: drop one that was replaced, or staged and never committed."""
    text, access = deployed(node), store.load(RECORD, Access)
    if releases.current() and access != Access(text, text):
        with suppress(OSError):
            if text and not access and not owned.is_untouched(node.secrets_file):
                _back_up(node)  # from now on it counts as deployed, so a deploy would replace it
            store.save(RECORD, Access(text, text), mirrored=True)


def delete() -> None:
    for path in (RECORD, store.mirror(RECORD)):
        path.unlink(missing_ok=True)


def write(node: NodeSettings, text: str) -> None:
    if (on_disk := read_text(node.secrets_file)) == text:
        return
    access = store.load(RECORD, Access)
    is_ours = not access or releases.PENDING.exists() or on_disk in (access.old, access.new)
    if on_disk and not is_ours:
        _back_up(node)
    owned.add_file(node.secrets_file, text)
    write_text(node.secrets_file, text, 0o600, follow_link=False)


def write_deployed(node: NodeSettings) -> None:
    write(node, deployed(node))


def _back_up(node: NodeSettings) -> None:
    report("kept", f"the edited {node.secrets_file} as {store.back_up(node.secrets_file)}")
