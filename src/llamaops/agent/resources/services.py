"""Packages, units and commands."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from ..check import USABLE
from ..errors import Exit, Failure, Problem
from ..gpu import kinds
from ..system.commands import ANY_STATUS, run
from ..system.downloads import proxy_variables
from ..system.systemd import UnitState, unit_state
from .base import Resource, State

TIMEOUT = 900  # seconds that a package, a unit or a command may take


@dataclass(frozen=True)
class Package(Resource):
    kind = "package"
    name: str

    @property
    def label(self) -> str:
        return f"package {self.name}"

    def expected(self) -> State:
        return {"state": "installed"}

    def actual(self) -> State:
        form = "--showformat=${db:Status-Status}"
        status = run("dpkg-query", "--show", form, "--", self.name, accept=(0, 1)).out
        return {"state": status.replace("not-installed", "")}

    def fix(self, actual: State) -> None:
        unfinished, proxy = _finish_interrupted_installs(), proxy_variables()
        # One working source may be enough, so an error of the update is not fatal.
        update = run("apt-get", "update", timeout=TIMEOUT / 3, accept=(0, 100), env=proxy)
        options = [
            "--yes",
            "--no-install-recommends",
            "--no-remove",
            "--option=DPkg::Lock::Timeout=120",
        ]
        options += ["--reinstall"] if unfinished else []
        install = ("apt-get", "install", *options, "--", self.name, *unfinished)
        ran = run(*install, timeout=TIMEOUT, accept=ANY_STATUS, env=proxy)
        if ran.status:
            said = (*update.err.splitlines()[:4], *ran.tail(8))
            hint = "Fix what apt reports, and run this again."
            if "enterprise.proxmox" in update.err:
                hint = "With no subscription, turn on Proxmox's pve-no-subscription repository."
            raise Failure(Exit.CHECK_FAILED, Problem(self.label, "cannot be installed", hint, said))


def _finish_interrupted_installs() -> list[str]:
    """Return the packages that dpkg cannot finish, because they were cut off while being unpacked."""
    run("dpkg", "--configure", "--pending", timeout=TIMEOUT, accept=(0, 1, 2))
    flags = run("dpkg-query", "--show", "--showformat=${db:Status-Eflag} ${binary:Package}\\n").out
    return re.findall(r"(?m)^reinstreq (.+)", flags)


@dataclass(frozen=True)
class Unit(Resource):
    """A unit that starts at boot. With `started`, it is active now too."""

    kind = "unit"
    name: str
    started: bool = True

    def __post_init__(self) -> None:
        if not self.name or set(self.name) & set("*?["):  # systemctl would take it as a pattern
            raise ValueError("name must be that of one unit")

    @property
    def label(self) -> str:
        return self.name

    def expected(self) -> State:
        now = {"state": "active"} if self.started else {}
        return {"at boot": "enabled", "definition": "current", **now}

    def actual(self) -> State:
        return self.state_of(unit_state(self.name))

    @staticmethod
    def state_of(unit: UnitState) -> State:
        return {
            "at boot": "enabled" if unit.enabled else "disabled",
            "definition": "outdated" if unit.stale else "current",
            "state": unit.active,
        }

    def fix(self, actual: State) -> None:
        # A reload can take the GPU from a running container, so it is done only when needed.
        if actual["at boot"] != "enabled":
            run("systemctl", "enable", "--", self.name)  # this reloads too
        elif actual["definition"] != "current":
            run("systemctl", "daemon-reload")
        if self.started:
            run("systemctl", "start", "--", self.name, timeout=TIMEOUT)


@dataclass(frozen=True)
class Command(Resource):
    """A program that runs while its guard is not met. As a handler it needs no guard."""

    kind = "command"
    argv: tuple[str, ...]
    creates: tuple[str, ...] = ()  # paths that exist once it has run
    devices: tuple[str, ...] = ()  # GPU device files that have the driver's numbers once it has run
    unless: tuple[str, ...] = ()  # a program that changes nothing, and exits 0 once it has run
    title: str = ""  # to show in place of a long command line

    def __post_init__(self) -> None:
        kinds.devices(self.devices, on_this_host=False)  # it raises for another file
        if not self.argv:
            raise ValueError("argv is empty")

    @property
    def label(self) -> str:
        return self.title or shlex.join(self.argv)

    @property
    def _aspect(self) -> str:
        return "state" if self.title else shlex.join(self.unless)

    def expected(self) -> State:
        test = {self._aspect: "done"} if self.unless else {}
        return dict.fromkeys(self.creates, "present") | dict.fromkeys(self.devices, USABLE) | test

    def actual(self) -> State:
        state = {path: "present" for path in self.creates if Path(path).exists()}
        state |= {device.path: device.state() for device in kinds.devices(self.devices)}
        if self.unless:
            failed = run(*self.unless, accept=range(256)).status
            state[self._aspect] = "not done" if failed else "done"
        return state

    def fix(self, actual: State) -> None:
        run(*self.argv, timeout=TIMEOUT, env=proxy_variables())
