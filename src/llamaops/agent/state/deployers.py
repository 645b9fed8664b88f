"""Which operator's folder deployed each value, so that a stale copy does not undo it unnoticed."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from . import history, store

RECORD = Path("/etc/llamaops/deployed.json")  # beside the secrets, since it holds their digests
MAX_REPLACEMENTS = 200


@dataclass(frozen=True)
class Deployment:
    who: str
    folder: str
    digests: dict[str, str]  # of each setting, secret, profile key and file, by its name


@dataclass(frozen=True)
class Replacement:
    name: str
    digest: str  # of the value that was replaced
    who: str
    folder: str
    time: str


@dataclass(frozen=True)
class Record:
    digests: dict[str, str] = field(default_factory=dict)
    replacements: tuple[Replacement, ...] = ()


def undone_by(deployment: Deployment) -> list[Replacement]:
    """The changes of other folders that this deployment would take back.

    A new value undoes nothing, so a folder that has moved, or is kept up to date, is not asked.
    """
    record, own = store.load(RECORD, Record) or Record(), (deployment.who, deployment.folder)
    latest = {
        it.name: it for it in record.replacements if deployment.digests.get(it.name) == it.digest
    }
    return [
        it
        for it in latest.values()
        if it.digest != record.digests.get(it.name) and (it.who, it.folder) != own
    ]


def save(deployment: Deployment) -> None:
    record, now = store.load(RECORD, Record) or Record(), history.now()
    replaced = (
        Replacement(name, before, deployment.who, deployment.folder, now)
        for name, digest in deployment.digests.items()
        if (before := record.digests.get(name, digest)) != digest
    )
    after = Record(
        record.digests | deployment.digests, (*record.replacements, *replaced)[-MAX_REPLACEMENTS:]
    )
    if after != record:
        with suppress(OSError):  # a full disk loses the record, and never the deploy
            store.save(RECORD, after)
