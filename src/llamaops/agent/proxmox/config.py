"""A container's config in /etc/pve.

Proxmox regenerates the whole file at every write: it sorts options, moves comments to the top and
turns `key = value` into `key: value`. So lines are compared by parsed value, and no marker
comments are used. Only the live section counts; `[pve:pending]` and snapshots follow it.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from ..clock import polling
from ..errors import refusal
from ..state import store
from ..system.files import read_text, try_flock, write_text

_SECTION = re.compile(r"^\[(pve:pending|[a-z][a-z0-9_-]+)\][^\S\n]*$", re.IGNORECASE | re.MULTILINE)
_RAW = re.compile(r"(lxc\.[a-z0-9_.-]+)(?::|\s*=)\s*(.*?)\s*")
_OPTION = re.compile(r"([a-z][a-z_]*\d*):\s*(.+?)\s*")


def path(vmid: int) -> Path:
    return Path(f"/etc/pve/lxc/{vmid}.conf")


@dataclass(frozen=True)
class ContainerConfig:
    text: str

    @staticmethod
    def read(vmid: int) -> "ContainerConfig":
        if (text := read_text(path(vmid))) is None:
            hint = "Run provision to create it, or check lxc_host and lxc_vmid against `pct list`."
            raise refusal(str(path(vmid)), f"this host has no container {vmid}", hint)
        return ContainerConfig(text)

    @property
    def digest(self) -> str:
        return hashlib.sha1(self.text.encode(errors="surrogateescape")).hexdigest()

    def entries(self, section: str = "") -> list[tuple[str, str]]:
        """List the options and raw lines in order, from the live section or from a named one."""
        live, *rest = _SECTION.split(self.text)
        sections = {"": live, **dict(zip(map(str.lower, rest[::2]), rest[1::2], strict=True))}
        return [entry for line in sections.get(section, "").split("\n") if (entry := _parse(line))]

    def option(self, key: str) -> str | None:
        return dict(self.entries()).get(key)

    def raw(self, key: str) -> list[str]:
        """List the values of an `lxc.` key. As in LXC, an empty value clears those before it."""
        values: list[str] = []
        for value in (value for name, value in self.entries() if name == key):
            values = [*values, value] if value else []
        return values

    def is_on(self, key: str) -> bool:
        return (self.option(key) or "").lower() in ("1", "on", "yes", "true")

    def holds(self, line: str) -> bool:
        key, value = _parse(line) or ("", "")
        return value in self.raw(key) if key.startswith("lxc.") else self.option(key) == value

    def with_lines(self, lines: list[str]) -> "ContainerConfig":
        """Add the lines it lacks at the end of the live section. Every other byte stays."""
        added = "".join(f"{line}\n" for line in dict.fromkeys(lines) if not self.holds(line))
        if not added:
            return self
        live = _SECTION.split(self.text, maxsplit=1)[0]
        end = live.find("\n", len(live.rstrip())) + 1 or len(live)
        head, tail = self.text[:end], self.text[end:]
        return ContainerConfig(head + ("\n" if head[-1:] not in ("", "\n") else "") + added + tail)


def require_editable(vmid: int, current: ContainerConfig) -> None:
    if reason := current.option("lock"):
        hint = f"Wait for that to end. If the lock is left over, run `pct unlock {vmid}`."
        raise refusal(str(path(vmid)), f"the container is locked ({reason})", hint)
    # Root passes every access test, so look at the bit that pmxcfs clears without quorum.
    if not Path("/etc/pve/local").lstat().st_mode & 0o200:
        raise refusal("/etc/pve", "is read-only: the cluster has no quorum", "See `pvecm status`.")


def add_lines(vmid: int, lines: list[str], digest: str) -> None:
    """Edit the config the way Proxmox does: under its lock, by renaming a new file over it."""
    Path("/run/lock/lxc").mkdir(exist_ok=True)
    with Path(f"/run/lock/lxc/pve-config-{vmid}.lock").open("a") as lock:
        if not any(try_flock(lock, shared=False) for _ in polling(10, 0.1)):
            raise refusal(
                str(path(vmid)),
                "a Proxmox task holds its lock",
                "Try again when that task has ended.",
            )
        current = ContainerConfig.read(vmid)
        require_editable(vmid, current)
        if current.digest != digest:
            raise refusal(str(path(vmid)), "someone else changed it meanwhile", "Run this again.")
        store.back_up(path(vmid))
        write_text(path(vmid), current.with_lines(lines).text, mode=None)


def _parse(line: str) -> tuple[str, str] | None:
    match = _RAW.fullmatch(line) or _OPTION.fullmatch(line)
    return (match[1], match[2]) if match else None
