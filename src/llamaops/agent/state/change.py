"""What the operator asks of the release transaction."""

from dataclasses import dataclass, field
from typing import Literal

from .own_checks import OwnChecks
from .releases import Image
from .settings import GateSettings

Action = Literal[
    "deploy", "switch-profile", "upgrade", "rebuild", "restart", "start", "rollback", "tune"
]


@dataclass(frozen=True)
class HubConfig:
    endpoint: str
    token: str = field(default="", repr=False)


@dataclass(frozen=True)
class BuildSpec:
    """How an image is built."""

    dockerfile: str  # empty where the request cannot lead to a build
    repository: str
    cuda_version: str | None  # None chooses it by the card and the driver
    space_gib: float


@dataclass(frozen=True)
class DesiredStack:
    """What the operator's folder holds for this node."""

    template: str
    profiles: dict[str, str]  # each as the node's .env
    first_profile: str
    first_image: Image
    settings: GateSettings | None = None
    own_checks: OwnChecks = field(default_factory=OwnChecks)


@dataclass(frozen=True)
class Request:
    action: Action
    profile: str = ""  # for switch-profile and tune
    image: Image | None = None  # for upgrade
    release: int | None = None  # for rollback; None is the one before
    previous_build: bool = False  # for rollback: only the image goes back
    no_cache: bool = False  # for rebuild
    most_loss: float | None = None  # for upgrade --compare: the share of speed that may be lost
    preflight_only: bool = False
    force: bool = False  # overwrite hand edits
    now: bool = False  # do not wait for running requests
    accept_slower: bool = False  # forget the profile's baseline
    accept_loss: tuple[str, ...] | None = None  # checks that the release may lose
    unattended: bool = False  # nobody asked for it now, so it must cut no request off

    @property
    def is_deploy(self) -> bool:
        return self.action == "deploy"

    @property
    def takes_edited_env(self) -> bool:
        """Return whether a hand edit of `.env` becomes the release."""
        return self.action in ("restart", "start")

    @property
    def may_keep_server(self) -> bool:
        """Return whether a server that runs the release already is left running."""
        is_plain_upgrade = self.action == "upgrade" and self.most_loss is None
        return self.action in ("deploy", "start") or is_plain_upgrade

    @property
    def starts_neighbours(self) -> bool:
        """Return whether the stack's other services are changed too."""
        return self.action in ("deploy", "rollback") and not self.previous_build

    @property
    def is_repair(self) -> bool:
        """Return whether it starts what has run before. That must work on a full disk."""
        return self.action in ("rollback", "restart", "start")

    def __str__(self) -> str:
        if self.previous_build:
            return f"{self.action} to the previous build"
        subject = self.profile or self.image or (self.release is not None and f"to {self.release}")
        return f"{self.action} {subject}" if subject else self.action


@dataclass(frozen=True)
class Change:
    request: Request
    who: str
    desired: DesiredStack
    hub: HubConfig
    build_spec: BuildSpec
    secrets_env: str | None = field(default=None, repr=False)  # None keeps the deployed one

    def __str__(self) -> str:
        return f"{self.request} by {self.who}"
