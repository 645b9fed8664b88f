"""An AMD or Intel card, as the kernel's DRM shows it."""

from tests.sim.scheduler import scheduler

NODE, KFD = "/dev/dri/renderD128", "/dev/kfd"
MIB = 2**20


class Card:
    config_lines = f"dev0: {NODE},gid=992\ndev1: {KFD},gid=992\n"  # of a guest that has ROCm
    others_load, is_suspended = 0, False

    def __init__(self, maker="amd", *, is_integrated=False):
        self.maker, self.is_integrated = maker, is_integrated
        self.total_mib, self.others_mib, self.kfd_major = 12288, 0, 235
        self.address = (
            "0000:00:02.0" if (maker, is_integrated) == ("intel", True) else "0000:03:00.0"
        )
        self.folder = f"/sys/bus/pci/devices/{self.address}"

    def plug_into(self, machine):
        self.machine, disk = machine, machine.disk
        vendor, driver = {"amd": ("0x1002", "amdgpu"), "intel": ("0x8086", "xe")}[self.maker]
        for name, value in {"vendor": vendor, "device": "0x73df", "class": "0x030000"}.items():
            disk.write(f"{self.folder}/{name}", f"{value}\n")
        disk(f"{self.folder}/driver").symlink_to(f"../../drivers/{driver}")
        disk("/sys/class/drm/renderD128").mkdir(parents=True)
        disk("/sys/class/drm/renderD128/device").symlink_to(
            f"../../../bus/pci/devices/{self.address}"
        )
        if self.maker == "amd" and not self.is_integrated:
            disk.write(f"{self.folder}/board_info", "type : cem\n")
        machine.on_boot.append(self._boot)
        machine.programs["dmesg"] = lambda *_: 0

    def _boot(self):
        self.machine.disk.make_device(NODE, 226, 128)
        if self.maker == "amd":
            self.machine.disk.make_device(KFD, self.kfd_major, 0)
            has_rule = self.machine.disk.glob("/etc/udev/rules.d/*amdgpu*")
            self.machine.disk.write(f"{self.folder}/power/control", "on" if has_rule else "auto")
            self.machine.sysfs_watchers.append(self._update_sysfs)

    def _update_sysfs(self):
        """An integrated card has a little VRAM, and keeps a model in GTT."""
        large = {"total": self.total_mib, "used": self.used_mib(self.address)}
        small = {"total": 512, "used": 5}
        pools = (
            {"vram": small, "gtt": large} if self.is_integrated else {"vram": large, "gtt": small}
        )
        for pool, sizes in pools.items():
            for name, mib in sizes.items():
                self.machine.disk.write(f"{self.folder}/mem_info_{pool}_{name}", f"{mib * MIB}\n")
        self.machine.disk.write(f"{self.folder}/gpu_busy_percent", "0\n")

    def registered_majors(self):
        return f"226 drm\n{self.kfd_major} kfd\n"

    def used_mib(self, address):
        processes = self.machine.visible_processes().values()
        return self.others_mib + sum(it.vram_on(address) for it in processes)

    def offer(self, process):
        """Vulkan falls back to llvmpipe only if it is told to. It still opens the card, to list it."""
        container, disk = process.container, process.machine.disk
        given = [it for it in (NODE, KFD) if disk.device_numbers(it)]
        given = [it for it in given if any(map(it.startswith, container.devices))]
        if container.image.backend == "ROCm":
            return ({"ROCm0": self.address}, (KFD, NODE)) if len(given) == 2 else ({}, ())
        if process.env.get("GGML_VK_VISIBLE_DEVICES") == "1":
            return {"Vulkan0": None}, tuple(given[:1])
        return ({"Vulkan0": self.address}, (NODE,)) if NODE in given else ({}, ())

    def fdinfo(self, process):
        kib = 1024 * process.vram_on(self.address) or 12
        head = f"pos:\t0\ndrm-client-id:\t{process.pid}\ndrm-pdev:\t{self.address}\n"
        if self.maker == "intel":
            cycles = f"drm-cycles-ccs:\t{int(process.cpu_seconds * 1000)}"
            total = f"drm-total-cycles-ccs:\t{int(scheduler.now * 1000)}"
            return f"{head}drm-driver:\txe\ndrm-total-vram0:\t{kib} KiB\n{cycles}\n{total}\n"
        pool = "cpu" if self.is_suspended else "gtt" if self.is_integrated else "vram"
        sizes = "".join(f"drm-{name}-{pool}:\t{kib} KiB\n" for name in ("resident", "memory"))
        sizes += "drm-resident-vram:\t12 KiB\n" * self.is_suspended
        return f"{head}drm-driver:\tamdgpu\n{sizes}"


class NoCard:
    maker, config_lines = "none", ""
    others_load = 0

    def plug_into(self, machine):
        machine.programs["dmesg"] = lambda *_: 0

    def registered_majors(self):
        return ""

    def offer(self, _process):
        return {}, ()
