"""Which lines a container's config lacks to pass the GPU through. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from ..gpu.device import Device
from ..gpu.kinds import KINDS
from .config import ContainerConfig

_DYNAMIC_MAJORS = (*range(234, 255), *range(384, 512))


@dataclass(frozen=True)
class Passthrough:
    style: Literal["dev", "raw"]
    entries: dict[str, str]  # new `devN` keys, and their paths
    allows: tuple[str, ...]  # new device rules, as major:minor
    mounts: tuple[str, ...]  # new bind mounts
    unused_majors: tuple[int, ...]  # allowed, dynamic, and not the GPU's; maybe another device's
    access: dict[str, str] = field(default_factory=dict)  # the options of each new `devN` entry

    @property
    def lacking(self) -> list[str]:
        return [*self.entries.values(), *self.mounts, *(f"device {rule}" for rule in self.allows)]


def plan(
    config: ContainerConfig, devices: tuple[Device, ...], groups: Mapping[str, int] | None = None
) -> Passthrough:
    """Work out the missing lines, in the config's own style. A new config gets `devN` entries.

    Those keep working when a major number changes. `groups` has the guest's group IDs.
    """
    if not devices or has_hook(config):
        return Passthrough("dev", {}, (), (), ())
    entries = config.entries()
    passed = {
        _dev_path(value) for key, value in dict(entries).items() if re.fullmatch(r"dev\d+", key)
    }
    mounted = _mounts(config)
    folders = {it.path: mounted.get(str(PurePosixPath(it.path).parent)) for it in devices}
    mounted |= {path: source for path, source in folders.items() if source}
    rules = _rules(config)
    wanted = {device.path for device in devices}
    raw_style = bool(wanted & mounted.keys()) and not wanted & passed

    absent = [device.path for device in devices if device.path not in {*passed, *mounted}]
    bound = [d for d in devices if d.path not in passed and (raw_style or d.path in mounted)]
    if config.is_on("unprivileged"):  # its rules have no effect, so private device files need none
        bound = [
            device for device in bound if mounted.get(device.path, "/dev/").startswith("/dev/")
        ]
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
        access={device.path: _access(device, groups or {}) for device in devices},
    )


def _access(device: Device, groups: Mapping[str, int]) -> str:
    """Return who may use a device. Proxmox takes the guest's own IDs, and maps them."""
    if not device.group:
        return "mode=0666"
    return f"gid={groups[device.group]},mode=0660" if device.group in groups else "mode=0660"


def has_hook(config: ContainerConfig) -> bool:
    """Return whether a hook of LXC's brings in the device files and the libraries at each start."""
    variables = dict(value.partition("=")[::2] for value in config.raw("lxc.environment"))
    hooks = config.raw("lxc.hook.mount")
    return any(kind.is_passed_by(hooks, variables) for kind in KINDS.values())


def _mounts(config: ContainerConfig) -> dict[str, str]:
    """Map the place where each mount lands in the guest to its source on the host.

    A target is relative to the guest's root. LXC ignores an absolute one outside that root.
    """
    entries = (value.split() for value in config.raw("lxc.mount.entry"))
    targets = ((re.sub(r"^/.*/rootfs/", "", it[1]), it[0]) for it in entries if len(it) > 1)
    return {f"/{PurePosixPath(to)}": source for to, source in targets if not to.startswith("/")}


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
    """Return a device's rule. A fixed major has the host's other cards too, so it gets no wildcard."""
    return f"{device.major}:{'*' if device.major in _DYNAMIC_MAJORS else device.minor}"
