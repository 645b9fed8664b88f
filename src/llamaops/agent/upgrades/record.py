"""The settings of unattended upgrades, and what the node remembers of them."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..state import durable, settings, store
from ..state.change import BuildSpec
from ..wire import IF_SET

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
class UpgradeState:
    tried: tuple[str, ...] = ()  # commits and image IDs, which are never tried again
    images: tuple[str, ...] = ()  # the IDs of those that it has fetched, and may remove
    time: str = ""
    outcome: str = ""  # of the last run, in words
    trouble: str = ""  # the last obstacle that the operator was told about
    waiting: str = field(default="", metadata=IF_SET)  # the build that waits for an idle server
    trying: str = field(default="", metadata=IF_SET)  # the commit or ID, while the change runs
    interrupted: str = field(default="", metadata=IF_SET)  # the last whose change never ended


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
    return f"{given.schedule}; {outcome}"
