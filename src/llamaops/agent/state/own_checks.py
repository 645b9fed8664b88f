"""The operator's `checks/` folder, as the node keeps it for each release."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from ..errors import refusal
from . import store

FOLDER = store.STATE / "checks"


@dataclass(frozen=True)
class OwnChecks:
    names: tuple[str, ...] = ()  # of the files that are checks. The others are their data.
    files: dict[str, str] = field(default_factory=dict, repr=False)  # the text of each

    @property
    def digest(self) -> str:
        """Return the name by which a release refers to these. It is empty if there are none."""
        return store.digest(store.dumps(self)) if self.names else ""


def save(checks: OwnChecks) -> None:
    if checks.digest and not is_stored(checks.digest):
        store.save(FOLDER / f"{checks.digest}.json", checks, mirrored=True)


def is_stored(digest: str) -> bool:
    return not digest or store.load(FOLDER / f"{digest}.json", OwnChecks) is not None


def load(digest: str) -> OwnChecks:
    checks = store.load(FOLDER / f"{digest}.json", OwnChecks) if digest else OwnChecks()
    if checks is None:
        raise refusal(str(FOLDER), "has lost your own checks", "Run deploy.")
    return checks


def keep_only(digests: Collection[str]) -> None:
    for path in FOLDER.glob("*.json*"):
        if path.name.partition(".")[0] not in digests:
            with suppress(OSError):
                path.unlink()
