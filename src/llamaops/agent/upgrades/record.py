"""The settings of unattended upgrades, and what the node remembers of them."""

from dataclasses import dataclass, field, replace
from typing import Any

from .. import clock
from ..progress import duration
from ..state import durable, settings, store
from ..state.change import BuildSpec
from ..state.releases import Image
from ..wire import IF_SET
from .regressions import Regression

SETTINGS = settings.SETTINGS.with_name("upgrades.json")
FILE = "upgrades.json"
MAX_TRIED = 1000


@dataclass(frozen=True)
class Settings:
    schedule: str
    most_loss: float
    recipe: BuildSpec  # the name is stored
    hub_endpoint: str


@dataclass(frozen=True)
class Probation:
    old: Image
    new: Image
    identity: str  # the new one's entry in `tried`
    release: int  # the first with the new build
    ends: float  # by the wall clock, since it outlasts reboots
    env: str  # a digest of the profile that was upgraded
    found: tuple[
        Regression, ...
    ] = ()  # why it is to be undone. The old build is watched for these.
    is_undone: bool = False


@dataclass(frozen=True)
class UpgradeState:
    tried: tuple[str, ...] = ()  # commits and image IDs, which are never tried again
    images: tuple[str, ...] = ()  # the IDs of those that it has fetched, and may remove
    time: str = ""
    outcome: str = ""  # of the last run, in words
    trouble: str = ""  # the last obstacle that the operator was told about
    waiting: str = field(default="", metadata=IF_SET)  # the build that waits for an idle server
    trying: str = field(default="", metadata=IF_SET)  # the commit or ID, while the change runs
    interrupted: str = field(default="", metadata=IF_SET)  # the last whose change never ended
    probation: Probation | None = field(default=None, metadata=IF_SET)
    cleared: str = field(default="", metadata=IF_SET)  # one that was undone, and was not at fault


def load() -> UpgradeState:
    return durable.load(FILE, UpgradeState) or UpgradeState()


def update(**fields: Any) -> None:
    record = replace(load(), **fields)
    durable.save(FILE, replace(record, tried=record.tried[-MAX_TRIED:]))


def describe() -> str:
    if not (given := store.load(SETTINGS, Settings)):
        return ""
    last = load()
    if last.waiting:
        return f"{given.schedule}; {last.waiting} is ready, and waits for an idle server"
    outcome = f"on {last.time[:10]}, {last.outcome}" if last.time else "none yet"
    if last.probation and not last.probation.is_undone:
        left = max(last.probation.ends - clock.now().timestamp(), 0)
        outcome = f"{last.probation.new} is on probation for {duration(left)} more; {outcome}"
    return f"{given.schedule}; {outcome}"
