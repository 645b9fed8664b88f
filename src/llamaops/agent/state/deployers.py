"""Recording which folder deployed each value, so that an outdated copy does not undo it unnoticed."""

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
class DeployLog:
    digests: dict[str, str] = field(default_factory=dict)
    replacements: tuple[Replacement, ...] = ()


def undone_by(deployment: Deployment) -> list[Replacement]:
    """List the changes from other folders that this deployment would undo.

    A value that is new undoes nothing, so a folder that has moved or is up to date is never asked.
    """
    record, own = store.load(RECORD, DeployLog) or DeployLog(), (deployment.who, deployment.folder)
    latest = {
        it.name: it for it in record.replacements if deployment.digests.get(it.name) == it.digest
    }
    return [
        it
        for it in latest.values()
        if it.digest != record.digests.get(it.name) and (it.who, it.folder) != own
    ]


def save(deployment: Deployment) -> None:
    record, now = store.load(RECORD, DeployLog) or DeployLog(), history.now()
    replaced = (
        Replacement(name, before, deployment.who, deployment.folder, now)
        for name, digest in deployment.digests.items()
        if (before := record.digests.get(name, digest)) != digest
    )
    after = DeployLog(
        record.digests | deployment.digests, (*record.replacements, *replaced)[-MAX_REPLACEMENTS:]
    )
    if after != record:
        with suppress(OSError):  # a full disk loses the record, but does not fail the deploy
            store.save(RECORD, after)
