"""`pct` and `pveversion`."""

import fcntl
import os
import re
import shutil
import sys
from pathlib import Path

from . import guests, pveconf, templates
from .guests import PveError

APPLIED_LIVE = r"onboot|startup|hostname|tags|protection|cores|memory|swap|net\d+"


def main(argv: list[str]) -> int:
    try:
        _dispatch(argv)
    except PveError as error:
        print(error, file=sys.stderr)
        return 255
    return 0


def pveversion(argv: list[str]) -> None:
    if "--verbose" in argv:
        print("pve-manager: 9.0.11 (running version: 9.0.11/3bf5476b8a4699e2)")
        print("lxc-pve: 6.0.5-3\npve-container: 6.0.13")
    else:
        print(f"pve-manager/9.0.11/3bf5476b8a4699e2 (running kernel: {os.uname().release})")


def _dispatch(argv: list[str]) -> None:
    match argv:
        case ["list"]:
            _list()
        case ["status", vmid]:
            guests.read(vmid)
            print(f"status: {_state(vmid)}")
        case ["config", vmid]:
            sections = guests.read(vmid)
            pending = sections.get(pveconf.PENDING, pveconf.Section())
            live = sections[""]
            print(pveconf.Section([], live.options | pending.options, live.raw).text(), end="")
        case ["set", vmid, *words]:
            _set(vmid, _options(words))
        case ["create", vmid, template, *words]:
            templates.create(vmid, template, _options(words))
        case ["resize", vmid, "rootfs", size]:
            _resize(vmid, size)
        case ["destroy", vmid]:
            _destroy(vmid)
        case ["unlock", vmid]:
            sections = guests.read(vmid)
            sections[""].options.pop("lock", None)
            guests.save(vmid, sections)
        case _:
            _run_or_stop(argv)


def _run_or_stop(argv: list[str]) -> None:
    match argv:
        case ["start", vmid]:
            guests.start(vmid)
        case ["stop", vmid]:
            guests.stop(vmid, timeout=None)
        case ["shutdown", vmid, *words]:
            guests.stop(vmid, timeout=int(_options(words).get("timeout", 60)))
        case ["reboot", vmid, *words]:
            if not guests.is_running(vmid):
                raise PveError(f"VM {vmid} not running")
            guests.stop(vmid, timeout=int(_options(words).get("timeout", 60)))
            guests.start(vmid)
        case ["exec", vmid, "--", *command] | ["enter", vmid, *command]:
            _attach(vmid, command)
        case _:
            raise PveError(f"the lab's pct does not know: {' '.join(argv)}")


def _attach(vmid: str, command: list[str]) -> None:
    if not guests.is_running(vmid):
        raise PveError(f"container '{vmid}' not running!")
    environment = {**os.environ, "PATH": "/sbin:/bin:/usr/sbin:/usr/bin"}
    os.execvpe("lxc-attach", ["lxc-attach", "-n", vmid, "--", *command], environment)


def _state(vmid: str) -> str:
    return "running" if guests.is_running(vmid) else "stopped"


def _list() -> None:
    rows = [("VMID", "Status", "Lock", "Name")]
    for vmid in guests.vmids():
        options = guests.read(vmid)[""].options
        rows.append((vmid, _state(vmid), options.get("lock", ""), options.get("hostname", "")))
    for row in rows if len(rows) > 1 else []:
        print("{:<10} {:<10} {:<12} {:<20}".format(*row))


def _options(words: list[str]) -> dict[str, str]:
    if len(words) % 2 or not all(word.startswith("-") for word in words[::2]):
        raise PveError("400 Parameter verification failed.")
    return {key.lstrip("-"): value for key, value in zip(words[::2], words[1::2], strict=True)}


def _destroy(vmid: str) -> None:
    guests.read(vmid)
    if guests.is_running(vmid):
        raise PveError(f"unable to destroy CT {vmid} - container is running")
    Path(f"/etc/pve/lxc/{vmid}.conf").unlink()
    shutil.rmtree(f"/var/lib/lxc/{vmid}")


def _resize(vmid: str, size: str) -> None:
    guests.refuse_if_locked(vmid)
    sections = guests.read(vmid)
    volume, _, old = sections[""].options["rootfs"].partition(",size=")
    if int(size.rstrip("G")) < int(old.rstrip("G")):
        raise PveError("unable to shrink disk size")
    sections[""].options["rootfs"] = f"{volume},size={size}"
    guests.save(vmid, sections)


def _set(vmid: str, changes: dict[str, str]) -> None:
    if not changes:
        raise PveError("no options specified")
    if "unprivileged" in changes:
        raise PveError("unable to modify read-only option: 'unprivileged'")
    Path("/run/lock/lxc").mkdir(exist_ok=True)
    with Path(f"/run/lock/lxc/pve-config-{vmid}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        guests.refuse_if_locked(vmid)
        sections = guests.read(vmid)
        live, pending = sections[""], sections.setdefault(pveconf.PENDING, pveconf.Section())
        for key in changes.pop("delete", "").split(","):
            live.options.pop(key, None)
        for key, value in changes.items():
            if re.fullmatch(r"dev\d+", key):
                guests.device_status(pveconf.properties(value, "path")["path"])
            at_once = re.fullmatch(APPLIED_LIVE, key) or not guests.is_running(vmid)
            (live if at_once else pending).options[key] = value
        guests.save(vmid, sections)
