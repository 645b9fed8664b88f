"""NVIDIA's card, kernel modules, installer and programs."""

import re
from itertools import pairwise
from signal import SIGABRT

from lab.standins import installer as rules
from tests.sim import debian
from tests.sim.options import split_options
from tests.sim.paths import KERNEL
from tests.sim.scheduler import Signal, Unmodelled, scheduler

VERSION = "580.95.05"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
TOOLKIT_CONFIG = "/etc/nvidia-container-runtime/config.toml"
DKMS = "/var/lib/dkms/nvidia/status"
NODES = ("/dev/nvidiactl", "/dev/nvidia-uvm")
LICENCES = {"proprietary": "NVIDIA", "open": "Dual MIT/GPL"}


def module_file(kernel=KERNEL):
    return f"/lib/modules/{kernel}/updates/dkms/nvidia.ko"


class Card:
    """A GTX 1060 with 6 GB, and the state of its host's kernel."""

    maker, name, capability = "nvidia", "NVIDIA GeForce GTX 1060 6GB", "6.1"

    def __init__(self):
        self.total_mib, self.uvm_major, self.next_uvm_major = 6144, None, 510
        self.others_mib, self.others_load = 0, 0  # by another guest
        self.is_off_the_bus, self.hangs_nvidia_smi = False, False
        self.has_corrupt_inforom, self.throttle_reasons = False, 0
        self.dkms_fails = False
        self.addresses = {}  # by minor number. Each card has `total_mib`

    def add(self, address, minor, device_id=0x1C03):
        self.addresses[minor] = address
        for name, value in {
            "vendor": "0x10de",
            "device": hex(device_id),
            "class": "0x030000",
        }.items():
            self.machine.disk.write(f"/sys/bus/pci/devices/{address}/{name}", f"{value}\n")

    def seen_by(self, machine):
        """The addresses of the cards whose device files a machine has, in nvidia-smi's order."""
        files = machine.disk.glob("/dev/nvidia[0-9]")
        return sorted(
            self.addresses.get(int(it[-1]), f"0000:0{int(it[-1]) + 1}:00.0") for it in files
        )

    def offer(self, process):
        """The cards that a server finds, by their names, and the files that it opens for them."""
        if not (nodes := cuda_nodes(process.machine)):
            return {}, ()
        cards = self.seen_by(process.machine)
        if chosen := process.env.get("CUDA_VISIBLE_DEVICES"):
            cards = [cards[int(it)] for it in chosen.split(",") if int(it) < len(cards)]
        return {f"CUDA{index}": it for index, it in enumerate(cards)}, nodes

    def plug_into(self, machine):
        self.machine = machine
        self.add("0000:01:00.0", 0)
        machine.disk.write(f"/boot/vmlinuz-{KERNEL}", "")
        machine.on_boot.append(self._boot)
        machine.programs |= {"modinfo": modinfo, "update-initramfs": update_initramfs}
        debian.INSTALLERS["dkms"] = lambda it: it.programs.update(dkms=dkms)
        machine.programs["dmesg"] = lambda *_: (
            self.is_off_the_bus
            and print("NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.")
        )

    def _boot(self):
        disk, self.uvm_major, self.is_off_the_bus = self.machine.disk, None, False
        disk.remove("/dev/nvidia*")
        disk.remove("/sys/module/*")
        if "blacklist nouveau" not in disk.read("/boot/initrd.img"):
            disk.write("/sys/module/nouveau/refcnt", "1\n")
        for listing in disk.glob("/etc/modules-load.d/*.conf"):
            for name in re.findall(r"^nvidia\w*", disk.read(listing), re.MULTILINE):
                self.load(name)

    def load(self, name):
        """Whether the module is loaded now."""
        disk = self.machine.disk
        if not (module := disk.read(module_file())) or disk("/sys/module/nouveau").exists():
            return False
        for needed in {"nvidia", name}:
            if not disk(f"/sys/module/{needed}").exists():
                disk.write(f"/sys/module/{needed}/version", f"{module.split()[1]}\n")
        if name == "nvidia_uvm":
            self.uvm_major = self.uvm_major or self.next_uvm_major
        return True

    @property
    def version(self):
        return self.machine.disk.read("/sys/module/nvidia/version").strip()

    def registered_majors(self):
        return f"195 nvidia\n{self.uvm_major} nvidia-uvm\n" if self.uvm_major else ""

    def users(self):
        return [it for it in self.machine.visible_processes().values() if it.vram_mib]

    def used_mib(self, address):
        return self.others_mib + sum(it.vram_on(address) for it in self.users())

    def fall_off_the_bus(self):
        self.is_off_the_bus = True
        for process in self.users():
            process.signal(SIGABRT)


def cuda_nodes(machine):
    """The nodes that a CUDA program on this machine opens, or none if it cannot."""
    nodes = (*NODES, *machine.disk.glob("/dev/nvidia[0-9]")[:1])
    usable = (machine.disk.device_numbers(it) and it not in machine.blocked_devices for it in nodes)
    return nodes if len(nodes) == 3 and all(usable) and not nvml_trouble(machine) else ()


def nvml_trouble(machine):
    """Why NVIDIA's tools cannot reach the card, as nvidia-smi's exit status and words."""
    card, link = machine.card, machine.disk(f"{LIBRARIES}/libnvidia-ml.so.1")
    if not card.version or not machine.disk.device_numbers("/dev/nvidiactl"):
        return 9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
    if not link.resolve().name.endswith(card.version):
        return 18, "Failed to initialize NVML: Driver/library version mismatch"
    if card.is_off_the_bus:
        handle = "Unable to determine the device handle for GPU0000:01:00.0"
        return 15, f"{handle}: GPU is lost.  Reboot the system to recover this GPU"
    return None


def nvidia_smi(machine, args):
    card, options = machine.card, split_options(args)[0]
    if card.hangs_nvidia_smi:
        Signal().wait()
    if trouble := nvml_trouble(machine):
        print(trouble[1])
        return trouble[0]
    if "--query-compute-apps" in options:
        for process in (it for it in card.users() if str(it.pid) in machine.visible_processes()):
            for address in process.cards:
                print(f"{process.pid}, 0000{address}, {process.vram_on(address)}")
        return 0
    known = {
        "name": card.name,
        "driver_version": card.version,
        "compute_cap": card.capability,
        "memory.total": card.total_mib,
        "utilization.gpu": 100 if any(it.cores_busy for it in card.users()) else card.others_load,
        "clocks_throttle_reasons.active": f"0x{card.throttle_reasons:016x}",
    }
    fields = options["--query-gpu"][0].split(",") if "--query-gpu" in options else known
    for address in card.seen_by(machine):
        own = known | {"memory.used": card.used_mib(address), "pci.bus_id": f"0000{address}"}
        print(", ".join(str(own[field]) for field in fields))
    if card.has_corrupt_inforom:
        print("WARNING: infoROM is corrupted at gpu 0000:01:00.0")
    return 14 if card.has_corrupt_inforom else 0


def nvidia_modprobe(machine, args):
    """With -u, `-c` names a UVM minor, so `-u -c 0` does not make /dev/nvidia0."""
    card = machine.card
    if not card.load("nvidia_uvm" if "-u" in args else "nvidia"):
        return 1
    for minor in (int(value) for flag, value in pairwise(args) if flag == "-c"):
        if "-u" in args:
            machine.disk.make_device("/dev/nvidia-uvm", card.uvm_major, minor)
            machine.disk.make_device("/dev/nvidia-uvm-tools", card.uvm_major, minor + 1)
        else:
            machine.disk.make_device(f"/dev/nvidia{'ctl' if minor == 255 else minor}", 195, minor)
    return 0


def modinfo(machine, args):
    _, kernel, name = args
    module = machine.disk.read(module_file(kernel)) if name == "nvidia" else ""
    return print(module, end="") if module else f"modinfo: ERROR: Module {name} not found."


def dkms(machine, args):
    registered = machine.disk.read(DKMS)
    if args[0] == "status":
        print(registered, end="")
    elif (
        registered
        and args[0] == "autoinstall"
        and machine.disk(f"/lib/modules/{args[-1]}/build").exists()
    ):
        machine.disk.write(module_file(args[-1]), machine.disk.read(module_file()))


def update_initramfs(machine, _args):
    settings = map(machine.disk.read, machine.disk.glob("/etc/modprobe.d/*.conf"))
    machine.disk.write("/boot/initrd.img", "".join(settings))


def installer(machine, args):
    version, *flags = args
    options, root = dict(flag.partition("=")[::2] for flag in flags), machine.disk("/")
    has_tools, in_use = "dkms" in machine.packages, bool(machine.card.users())
    if "/var/tmp/" not in scheduler.process.env.get("TMPDIR", ""):
        return "it unpacks into /tmp, which is RAM"
    scheduler.sleep(60)
    if why := rules.refusal(root, KERNEL, version, options, has_tools, in_use):
        return f"ERROR: {why}"
    if "--no-kernel-modules" in options:
        return install_libraries(machine, version)
    machine.disk.remove("/sys/module/nvidia*")
    return install_driver(machine, version, rules.flavour_of(options))


def install_libraries(machine, version=VERSION):
    machine.disk.remove(f"{LIBRARIES}/libnvidia-ml.so.*")
    machine.disk.write(f"{LIBRARIES}/libnvidia-ml.so.{version}", "")
    machine.disk(f"{LIBRARIES}/libnvidia-ml.so.1").symlink_to(f"libnvidia-ml.so.{version}")
    machine.disk.write("/usr/bin/nvidia-smi", "")
    machine.programs["nvidia-smi"] = nvidia_smi


def install_driver(machine, version=VERSION, flavour="proprietary"):
    install_libraries(machine, version)
    machine.disk.write(module_file(), f"version: {version}\nlicense: {LICENCES[flavour]}\n")
    machine.disk.write(DKMS, "" if machine.card.dkms_fails else f"nvidia/{version}: added\n")
    machine.disk.write("/usr/bin/nvidia-persistenced", "")
    machine.programs["nvidia-modprobe"] = nvidia_modprobe
    machine.programs["nvidia-persistenced"] = lambda *_: Signal().wait()


def install_toolkit(machine):
    machine.disk.write("/usr/bin/nvidia-container-runtime-hook", "")
    machine.disk.write(TOOLKIT_CONFIG, "[nvidia-container-cli]\n#no-cgroups = false\n")
    machine.programs["nvidia-ctk"] = nvidia_ctk


def nvidia_ctk(machine, args):
    if not (setting := re.fullmatch(r"nvidia-container-cli\.no-cgroups=(\w+)", args[-1])):
        raise Unmodelled(f"nvidia-ctk {args}")
    machine.disk.write(TOOLKIT_CONFIG, f"[nvidia-container-cli]\nno-cgroups = {setting[1]}\n")


def container_hook(machine):
    """Why a container with a GPU reservation cannot start, if it cannot."""
    if trouble := nvml_trouble(machine):
        return f"nvidia-container-cli: initialization error: nvml error: {trouble[1]}"
    if machine.is_unprivileged and "\nno-cgroups = true" not in machine.disk.read(TOOLKIT_CONFIG):
        return "nvidia-container-cli: bpf_prog_query(BPF_CGROUP_DEVICE) failed: not permitted"
    return None


debian.SCRIPTS["nvidia-installer"] = installer
debian.INSTALLERS["nvidia-container-toolkit"] = install_toolkit
