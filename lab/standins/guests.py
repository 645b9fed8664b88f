"""Starting and stopping containers on real LXC, as pve-container and pve-guests.service do."""

import os
import re
import stat
import subprocess
import sys
import time
from pathlib import Path

from . import pveconf

CONFIGS = Path("/etc/pve/lxc")
UNPRIVILEGED_OFFSET = 100_000


class PveError(Exception):
    pass


def read(vmid: str) -> dict[str, pveconf.Section]:
    try:
        return pveconf.parse((CONFIGS / f"{vmid}.conf").read_text())
    except FileNotFoundError:
        raise PveError(f"Configuration file 'nodes/pve/lxc/{vmid}.conf' does not exist") from None


def save(vmid: str, sections: dict[str, pveconf.Section]) -> None:
    temporary = CONFIGS / f"{vmid}.conf.tmp.{os.getpid()}"
    temporary.write_text(pveconf.write(sections))
    temporary.rename(CONFIGS / f"{vmid}.conf")


def vmids() -> list[str]:
    return sorted((path.stem for path in CONFIGS.glob("*.conf") if path.stem.isdigit()), key=int)


def is_running(vmid: str) -> bool:
    state = subprocess.run(["lxc-info", "-n", vmid, "-sH"], capture_output=True, text=True)
    return state.stdout.strip() == "RUNNING"


def refuse_if_locked(vmid: str) -> None:
    if lock := read(vmid)[""].options.get("lock"):
        raise PveError(f"CT is locked ({lock})")


def start(vmid: str) -> None:
    refuse_if_locked(vmid)
    if is_running(vmid):
        raise PveError(f"CT {vmid} already running")
    sections = read(vmid)
    if pending := sections.pop(pveconf.PENDING, None):
        for key in pending.options.pop("delete", "").split(","):
            sections[""].options.pop(key, None)
        sections[""].options.update(pending.options)
        save(vmid, sections)
    Path(f"/var/lib/lxc/{vmid}/config").write_text(
        "\n".join(_lxc_config(vmid, sections[""])) + "\n"
    )
    if subprocess.run(["systemctl", "start", f"pve-container@{vmid}"]).returncode:
        raise PveError(f"startup for container '{vmid}' failed")


def stop(vmid: str, *, timeout: int | None) -> None:
    """Shut down, and kill after `timeout` seconds; with None, kill at once."""
    refuse_if_locked(vmid)
    if not is_running(vmid):
        raise PveError(f"CT {vmid} not running")
    how = ["--kill"] if timeout is None else ["--timeout", str(timeout)]
    subprocess.run(["lxc-stop", "-n", vmid, *how])
    subprocess.run(["systemctl", "stop", f"pve-container@{vmid}"])


def device_status(path: str) -> os.stat_result:
    if not Path(path).exists():
        raise PveError(f"Device {path} does not exist")
    if not Path(path).is_char_device():
        raise PveError(f"{path} is not a device")
    return Path(path).stat()


def _lxc_config(vmid: str, config: pveconf.Section) -> list[str]:
    offset = UNPRIVILEGED_OFFSET if config.options.get("unprivileged") == "1" else 0
    lines = ["lxc.include = /usr/share/lxc/config/common.conf"]
    if offset:
        lines += ["lxc.include = /usr/share/lxc/config/userns.conf"]
        lines += [f"lxc.idmap = {kind} 0 {offset} 65536" for kind in "ug"]
    lines += [
        "lxc.include = /etc/lxc/lab.conf",
        f"lxc.rootfs.path = /var/lib/lxc/{vmid}/rootfs",
        f"lxc.uts.name = {config.options['hostname']}",
        f"lxc.net.0.ipv4.address = 192.0.2.{int(vmid) % 100}/24",
    ]
    rules = [f"{key} = {value}" for key, value in config.raw]
    for key, value in config.options.items():
        if re.fullmatch(r"dev\d+", key):
            rules += _pass_device(vmid, pveconf.properties(value, "path"), offset)
    # An unprivileged container's device cgroup allows everything.
    return lines + [rule for rule in rules if not (offset and ".devices." in rule)]


def _pass_device(vmid: str, entry: dict[str, str], offset: int) -> list[str]:
    """A `devN` entry gives the guest a fresh node with the host's numbers of this moment."""
    path = entry["path"]
    numbers = device_status(path).st_rdev
    copy = Path(f"/dev/.passthrough/{vmid}{path}")
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.unlink(missing_ok=True)
    os.mknod(copy, stat.S_IFCHR, numbers)
    copy.chmod(int(entry.get("mode", "0660"), 8))
    os.chown(copy, offset + int(entry.get("uid", 0)), offset + int(entry.get("gid", 0)))
    return [
        f"lxc.cgroup2.devices.allow = c {os.major(numbers)}:{os.minor(numbers)} rw",
        f"lxc.mount.entry = {copy} {path[1:]} none bind,create=file",
    ]


def main(argv: list[str]) -> None:
    """`pve-guests startall|stopall`. A guest that fails is logged, and not tried again."""
    options = {vmid: read(vmid)[""].options for vmid in vmids()}
    startup = {
        vmid: pveconf.properties(options[vmid].get("startup", ""), "order") for vmid in options
    }
    order = sorted(options, key=lambda vmid: float(startup[vmid].get("order", "inf")))
    pause = 0
    for vmid in order if argv == ["startall"] else reversed(order):
        try:
            if argv == ["stopall"] and is_running(vmid):
                stop(vmid, timeout=int(startup[vmid].get("down", 60)))
            elif argv == ["startall"] and options[vmid].get("onboot") == "1":
                time.sleep(pause)
                start(vmid)
                pause = int(startup[vmid].get("up", 0))
        except PveError as error:
            print(f"CT {vmid}: {error}", file=sys.stderr)
