"""Which lines a container's config lacks to pass the GPU through. Pure."""

import re
from dataclasses import dataclass
from typing import Literal

from ..gpu.nvidia.devices import FRONTEND_MAJOR, Device
from .config import ContainerConfig

_DYNAMIC_MAJORS = (*range(234, 255), *range(384, 512))


@dataclass(frozen=True)
class Passthrough:
    style: Literal["dev", "raw"]
    entries: dict[str, str]  # new `devN` keys, and their paths
    allows: tuple[str, ...]  # new device rules, as major:minor
    mounts: tuple[str, ...]  # new bind mounts
    unused_majors: tuple[int, ...]  # allowed, dynamic, and not the GPU's; maybe another device's

    @property
    def lacking(self) -> list[str]:
        return [*self.entries.values(), *self.mounts, *(f"device {rule}" for rule in self.allows)]


def plan(config: ContainerConfig, devices: tuple[Device, ...]) -> Passthrough:
    """Work out the missing lines, in the config's own style. A new config gets `devN` entries.

    Those keep working when the UVM major changes.
    """
    entries = config.entries()
    passed = {
        _dev_path(value) for key, value in dict(entries).items() if re.fullmatch(r"dev\d+", key)
    }
    mounted = {source for value in config.raw("lxc.mount.entry") for source in value.split()[:1]}
    rules = _rules(config)
    wanted = {device.path for device in devices}
    raw_style = bool(wanted & mounted) and not wanted & passed

    absent = [device.path for device in devices if device.path not in passed | mounted]
    bound = [d for d in devices if d.path not in passed and (raw_style or d.path in mounted)]
    allows = dict.fromkeys(_rule(d) for d in bound if d.major and not _allowed(d, rules))
    taken = dict(entries + config.entries("pve:pending"))
    free = (key for index in range(256) if (key := f"dev{index}") not in taken)
    majors = {device.major for device in devices}
    unused = {int(major) for major, _ in rules if major.isdigit()} & {*_DYNAMIC_MAJORS} - majors
    return Passthrough(
        style="raw" if raw_style else "dev",
        entries={} if raw_style else dict(zip(free, absent, strict=False)),
        allows=tuple(allows),
        mounts=tuple(absent) if raw_style else (),
        unused_majors=tuple(sorted(unused)) if bound and None not in majors else (),
    )


def _dev_path(value: str) -> str:
    items = (item.removeprefix("path=") for item in value.split(","))
    return next((item for item in items if item.startswith("/")), "")


def _rules(config: ContainerConfig) -> list[tuple[str, str]]:
    """List the (major, minor) patterns of the character devices that may be read and written."""
    rules = []
    for value in config.raw("lxc.cgroup2.devices.allow"):
        rule = re.fullmatch(
            r"[ac]\s+(\d+|\*):(\d+|\*)\s+([rwm]+)", "a *:* rw" if value == "a" else value
        )
        if rule and {"r", "w"} <= set(rule[3]):
            rules.append((rule[1], rule[2]))
    return rules


def _allowed(device: Device, rules: list[tuple[str, str]]) -> bool:
    return any(
        major in ("*", str(device.major)) and minor in ("*", str(device.minor))
        for major, minor in rules
    )


def _rule(device: Device) -> str:
    """Return a device's rule.

    Major 195 also has the host's other cards, so it never gets a wildcard.
    """
    return f"{device.major}:{device.minor if device.major == FRONTEND_MAJOR else '*'}"
