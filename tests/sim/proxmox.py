"""Proxmox: container configs, `pct`, and how a guest gets its device nodes."""

import re
import shutil
from pathlib import Path

from lab.layout import RECIPE
from lab.standins import firmware, pveconf, storage
from tests.sim import debian
from tests.sim.machine import Machine
from tests.sim.options import split_options
from tests.sim.scheduler import Unmodelled, scheduler

TEMPLATE = "debian-13-standard_13.1-2_amd64.tar.zst"
STORAGE = (RECIPE / "files/host/var/lib/pve-cluster/files/storage.cfg").read_text()
APPLIED_LIVE = r"onboot|startup|hostname|tags|cores|memory|net\d+"
GUESTS_UNIT = """\
Type=oneshot
RemainAfterExit=yes
ExecStart=pve-guests startall
ExecStop=pve-guests stopall
WantedBy=multi-user.target
"""


class Proxmox:
    def __init__(self, machine, on_create):
        self.machine, self.disk, self.on_create = machine, machine.disk, on_create
        self.templates, self.container_version = [], "6.0.13"
        self.disk("/etc/pve/nodes/pve/lxc").mkdir(parents=True)
        self.disk("/etc/pve/lxc").symlink_to("nodes/pve/lxc")
        self.disk("/etc/pve/local").symlink_to("nodes/pve")
        self.disk.write("/lib/systemd/system/pve-guests.service", GUESTS_UNIT)
        self.disk.write("/etc/pve/storage.cfg", STORAGE)
        self.disk.write("/etc/apt/sources.list.d/pve.list", "deb URI trixie pve-no-subscription\n")
        self.disk("/sys/class/net/vmbr0/bridge").mkdir(parents=True)
        self.template_has_python, self.subscription = True, "notfound"
        self.free_kib = storage.FREE_KIB
        machine.on_boot.append(lambda: firmware.boot(self.disk("/")))
        machine.systemd.enable("pve-guests.service")
        machine.programs |= {
            "pct": lambda _, args: self.pct(*args),
            "pvesm": lambda _, args: storage.pvesm(args, self.disk("/"), self.free_kib),
            "mokutil": lambda _, args: firmware.mokutil(args, self.disk("/")),
            "pveam": lambda _, args: self.pveam(*args),
            "pve-guests": lambda _, args: self.all_guests(*args),
            "lxc-info": lambda _, args: self.lxc_info(split_options(args)[0]["--name"][0]),
            "lxc-attach": lambda _, args: self.attach(args[0].removeprefix("--name="), args[2:]),
            "pvesubscription": lambda *_: print(f"status: {self.subscription}"),
            "pveversion": lambda *_: print(f"pve-container: {self.container_version}"),
        }

    def lose_quorum(self):
        """pmxcfs then takes the write bit off everything."""
        self.disk.modes["/etc/pve/local"] = 0o120555

    def add_guest(self, vmid, config):
        """A container as its template leaves it, with no Python and no Docker."""
        self.disk.write(_path(vmid), config)
        guest = Machine(f"lxc{vmid}", Path(self.disk.root).parent, self.machine.card, self.machine)
        guest.disk("/sys").symlink_to(self.disk("/sys"))
        guest.disk.write("/etc/ssh/ssh_host_ed25519_key.pub", f"ssh-ed25519 AAAA{vmid} root\n")
        guest.disk.write("/etc/group", "root:x:0:\nvideo:x:44:\nrender:x:992:\n")
        guest.programs |= {"python3": None, "curl": None}
        guest.is_unprivileged = self._config(vmid)[""].options.get("unprivileged") == "1"
        self.machine.guests[str(vmid)] = guest
        self.on_create(guest)
        return guest

    def pct(self, verb, vmid, *words):
        if verb == "create":
            return self._create(vmid, dict(zip(words[1::2], words[2::2], strict=True)))
        if not (guest := self.machine.guests.get(vmid)):
            return f"Configuration file 'nodes/pve/lxc/{vmid}.conf' does not exist"
        if verb == "exec":
            return self.attach(vmid, words[1:])
        if lock := self._config(vmid)[""].options.get("lock"):
            return f"CT is locked ({lock})"
        match verb:
            case "start":
                return self._start(vmid)
            case "stop":
                return guest.power_off()
            case "destroy":
                self.disk.remove(_path(vmid))
                return shutil.rmtree(self.machine.guests.pop(vmid).disk.root)
            case "shutdown" | "reboot":
                guest.init.start_thread(guest.systemd.shut_down)
                guest.init.wait()
                return self._start(vmid) if verb == "reboot" else None
            case "set":
                return self._set(vmid, words[0].removeprefix("--"), words[1])
            case "resize":
                volume = self._config(vmid)[""].options["rootfs"].partition(",")[0]
                return self._set(vmid, "rootfs", f"{volume},size={words[1]}")
        raise Unmodelled(f"pct {verb}")

    def attach(self, vmid, argv):
        guest = self.machine.guests.get(vmid)
        return guest.become(*argv) if guest and guest.is_up else f"container '{vmid}' not running!"

    def lxc_info(self, vmid):
        guest = self.machine.guests.get(vmid)
        return print(guest.init.pid) if guest and guest.is_up else 0

    def all_guests(self, verb):
        for vmid, guest in self.machine.guests.items():
            if verb == "stopall" and guest.is_up:
                self.pct("shutdown", vmid)
            elif verb == "startall" and self._config(vmid)[""].options.get("onboot") == "1":
                print(self._start(vmid) or f"started {vmid}")

    def pveam(self, verb, *words):
        if verb == "available":
            print(f"system  {TEMPLATE}")
        elif verb == "download":
            self.templates.append(f"{words[0]}:vztmpl/{words[1]}")
        elif verb == "list":
            print("NAME SIZE", *(f"{name} 120MB" for name in self.templates), sep="\n")

    def _create(self, vmid, flags):
        options = {flag.removeprefix("--"): value for flag, value in flags.items()}
        keys = self.disk.read(options.pop("ssh-public-keys", "/none"))
        name, _, size = options["rootfs"].partition(":")
        if not storage.is_active(name, "rootdir", self.disk("/")):
            return f"unable to create CT {vmid} - storage '{name}' does not exist"
        options["rootfs"] = f"{name}:vm-{vmid}-disk-0,size={size}G"
        options["net0"] += ",hwaddr=02:00:00:00:10:04,type=veth"
        if options["unprivileged"] == "0":
            del options["unprivileged"]
        scheduler.sleep(10)
        guest = self.add_guest(vmid, pveconf.write({"": pveconf.Section(options=options)}))
        if self.template_has_python:
            debian.install(guest, "python3")
        guest.disk.write("/root/.ssh/authorized_keys", keys)
        return 0

    def _set(self, vmid, key, value):
        sections = self._config(vmid)
        waits = self.machine.guests[vmid].is_up and not re.fullmatch(f"{APPLIED_LIVE}|rootfs", key)
        section = sections.setdefault(pveconf.PENDING if waits else "", pveconf.Section())
        section.options[key] = value
        self.disk.write(_path(vmid), pveconf.write(sections))

    def _start(self, vmid):
        guest, sections = self.machine.guests[vmid], self._config(vmid)
        if pending := sections.pop(pveconf.PENDING, None):
            sections[""].options |= pending.options
            self.disk.write(_path(vmid), pveconf.write(sections))
        config = sections[""]
        entries = (value for key, value in config.options.items() if re.fullmatch(r"dev\d+", key))
        passed = [pveconf.properties(entry, "path")["path"] for entry in entries]
        if absent := [path for path in passed if not self.disk.device_numbers(path)]:
            return f"Device {absent[0]} does not exist"
        mounts = (value.split() for key, value in config.raw if key == "lxc.mount.entry")
        mounted = [words[0] for words in mounts if "create=file" in words[3]]
        guest.disk.remove("/dev/*")
        for path in (*passed, *mounted):  # an optional mount of nothing leaves an empty file
            guest.disk.write(path, self.disk.read(path))
        guest.blocked_devices = {
            path for path in mounted if not guest.is_unprivileged and not self._allows(config, path)
        }
        guest.lock_limit = None if ("lxc.prlimit.memlock", "unlimited") in config.raw else 8 * 2**20
        scheduler.sleep(1)
        return guest.boot()

    def _allows(self, config, path):
        major, minor = self.disk.device_numbers(path) or (0, 0)
        rules = (value for key, value in config.raw if key == "lxc.cgroup2.devices.allow")
        return any(re.match(rf"c {major}:(\*|{minor}) rw", rule) for rule in rules)

    def _config(self, vmid):
        return pveconf.parse(self.disk.read(_path(vmid)))


def _path(vmid):
    return f"/etc/pve/lxc/{vmid}.conf"
