"""The verified releases. Saving one is the commit: the highest number is the node's release."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..profile import dotenv, exposure, members
from ..profile.command import Dialect, arguments, derive
from ..profile.keys import CHOSEN_CACHE_RAM
from ..wire import IF_SET
from . import store
from .checks import BUILT_IN, CheckResult
from .settings import GateSettings

RELEASES = store.STATE / "releases"
# While this exists, the stack may be an unverified release. Its content is only for the history.
PENDING = store.STATE / "pending.json"
MAX_RELEASES = 5
IMAGE_REPOSITORY = "llamaops-server"
NUMBERED_RELEASE = r"v\d+\.\d+\.\d+"  # of llama.cpp, which calls its builds such as b9222 nightly
LAST_BUILT = f"{IMAGE_REPOSITORY}:last-built"


@dataclass(frozen=True)
class Image:
    name: str = ""  # a published image, as the operator named it
    ref: str = ""  # or the llama.cpp ref that it is built from
    commit: str = ""
    id: str = ""  # empty until it has been pulled or built
    dialect: Dialect = field(default_factory=Dialect)

    @property
    def tag(self) -> str:
        """Return a tag of our own, which neither a pull nor `docker image prune` removes."""
        if not self.id:
            return self.name or f"{IMAGE_REPOSITORY}:{self.ref}"
        return f"{IMAGE_REPOSITORY}:{self.id.removeprefix('sha256:')[:12]}"

    @property
    def release_number(self) -> str:
        """Return the numbered release of llama.cpp that this is, if its name says so."""
        found = re.search(rf"(?:^|-)({NUMBERED_RELEASE})(?:@|$)", self.ref or self.name)
        return found[1] if found else ""

    def __str__(self) -> str:
        pinned = f" ({self.commit[:9]})" if self.commit not in ("", self.ref) else ""
        return re.sub(r"(:[\w.-]+)@sha256:(\w{9})\w+$", r"\1 (\2)", self.name) or self.ref + pinned


@dataclass(frozen=True)
class Served:
    """What another node needs in order to serve the same."""

    profile: str
    image: Image  # a ref with its commit, or a name with its digest
    is_portable: bool  # False for an image that is in no registry


@dataclass(frozen=True)
class Model:
    name: str  # the profile's MODEL
    files: tuple[str, ...]  # within the models folder
    commit: str = ""  # of the hub's repository


@dataclass(frozen=True)
class Release:
    profile: str
    env: str
    template: str  # the Compose file, before the image and its command line are filled in
    compose: str
    image: Image
    model: Model | None = None  # None until it has been fetched
    number: int = 0
    baseline: float = 0
    # The best baseline of each profile so far, so that a slow start never lowers a floor.
    baselines: dict[str, float] = field(default_factory=dict)
    # Digests of the operator's texts that were rolled back. `deploy` does not apply them again.
    passed_over: tuple[str, ...] = ()
    edited_by_hand: bool = False
    other_models: tuple[Model, ...] = field(default=(), metadata=IF_SET)  # of MODELS
    gpu: str = field(
        default="", metadata=IF_SET
    )  # the card that its image is for, unless that is the default
    # MiB for each model that sets no CACHE_RAM. Empty if the RAM holds llama-server's own default.
    cache_ram: str = field(default="", metadata=IF_SET)
    # None for a release of version 0.1, which has whatever settings the node has.
    settings: GateSettings | None = field(default=None, metadata=IF_SET)
    measured: dict[str, float] = field(default_factory=dict, metadata=IF_SET)  # by profile
    own_checks: str = field(default="", metadata=IF_SET)  # a digest of the operator's `checks/`
    checks: tuple[CheckResult, ...] = field(default=(), metadata=IF_SET)
    # The depth in tokens from which each model has recalled a code word.
    proven: dict[str, int] = field(default_factory=dict, metadata=IF_SET)
    cards: tuple[str, ...] = field(default=(), metadata=IF_SET)  # PCI addresses, where known

    def own_baseline(self, profile: str) -> float:
        """Return the speed at which this release was verified. It may be less than the best so far."""
        single = self.baseline if profile == self.profile else 0
        return self.measured.get(profile) or single or self.baselines.get(profile, 0)

    @property
    def env_file(self) -> str:
        """Return the text of `.env`: the profile, and what the node has chosen for it."""
        return self.env + (CHOSEN_CACHE_RAM.format(self.cache_ram) if self.cache_ram else "")

    @property
    def values(self) -> dict[str, str]:
        return dotenv.values(self.env_file)

    def flags(self) -> Iterator[tuple[str, str]]:
        """Yield each flag of the server and of its models, and how it was written."""
        for each in (self, *self.members):
            yield from exposure.flags_in(each.args, each.values)

    @property
    def args(self) -> list[str]:
        return arguments(self.values, self.image.dialect)

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model, *self.other_models) if self.model else ()

    @property
    def members(self) -> list["Release"]:
        """Return a release for each model that this one serves. With one model, that is itself."""
        found = []
        for place, (name, values) in enumerate(members.of(self.values).items()):
            pinned = (*self.models[place : place + 1], *self.models)  # two may share a name
            model = next((it for it in pinned if it.name == values.get("MODEL")), None)
            env = dotenv.dumps(values | derive(name, values))
            own = replace(self, profile=name, env=env, model=model, other_models=())
            found.append(replace(own, cache_ram=""))  # it inherits that from the router
        return found or [self]

    def has_server_of(self, other: "Release") -> bool:
        ours, theirs = ((dotenv.values(r.env), r.compose, r.image, r.models) for r in (self, other))
        return ours == theirs

    def is_same_as(self, other: "Release") -> bool:
        has_settings = not (self.settings and other.settings) or self.settings == other.settings
        return self.has_server_of(other) and has_settings and self.own_checks == other.own_checks


def list_releases() -> list[Release]:
    """List the kept releases, newest first."""
    return list(_load_all())


def current() -> Release | None:
    return next(_load_all(), None)


def baselines() -> dict[str, float]:
    return release.baselines if (release := current()) else {}


def next_number() -> int:
    return 1 + max((int(path.stem) for path in _paths()), default=0)


def commit(release: Release) -> None:
    """Save a release as the current one. This raises only if it has not become the current one.

    The last release of the previous build is kept, however old it is.
    """
    release = replace(release, checks=tuple(replace(it, output=()) for it in release.checks))
    try:
        store.save(RELEASES / f"{release.number}.json", release, mirrored=True)
    except OSError:
        if current() != release:
            raise
    previous = previous_build()
    for path in _paths()[MAX_RELEASES:]:
        if not previous or int(path.stem) != previous.number:
            with suppress(OSError):
                store.mirror(path).unlink(missing_ok=True)
                path.unlink(missing_ok=True)


def add_checks(results: Iterable[CheckResult], proven: Mapping[str, int] | None = None) -> None:
    """Record what the current release was found to do. A later failure takes no pass away."""
    if not (release := current()):
        return
    known = {(it.model, it.name, it.part): it for it in release.checks}
    for result in results:
        key = result.model, result.name, result.part
        is_its_own = result.name in BUILT_IN or result.part == release.own_checks
        if is_its_own and not (key in known and known[key].works):
            known[key] = result
    deeper = {name: it for name, it in (proven or {}).items() if it > release.proven.get(name, 0)}
    updated = replace(release, checks=tuple(known.values()), proven=release.proven | deeper)
    if updated != release:
        with suppress(OSError):  # the checks are then run again
            commit(updated)


def previous_build() -> Release | None:
    """Return the last release of the build before the current one."""
    kept = list_releases()
    return next((it for it in kept if it.image.id != kept[0].image.id), None)


def _load_all() -> Iterator[Release]:
    """Yield the readable releases. A file that was copied to another number is ignored."""
    for path in _paths():
        if (release := store.load(path, Release)) and str(release.number) == path.stem:
            yield release


def _paths() -> list[Path]:
    names = (re.fullmatch(r"([1-9][0-9]*)\.json(\.copy)?", it.name) for it in RELEASES.glob("*"))
    numbers = {int(name[1]) for name in names if name}
    return [RELEASES / f"{number}.json" for number in sorted(numbers, reverse=True)]
