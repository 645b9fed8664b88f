"""AMD's and Intel's cards. The host's kernel has their driver, and the image has their libraries."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

from ...check import DEPLOY, USABLE, Check, CheckContext, CheckResult, device_files
from ...state.cards import CardMemory
from ...system import processes
from ...system.files import is_blocked, read_text
from ...system.processes import Processes
from ...verdict import Cause
from .. import pci
from ..base import FIXES, Card, Presence
from ..device import Device, major_of
from ..kind import Gpu, Json
from . import fdinfo, numbering

DRM_MAJOR = 226
KFD = "/dev/kfd"  # ROCm needs it, and Vulkan does not
IDLE_CLIENT_MIB = 16  # a program that has only listed the card holds less
_SOFTWARE_DEVICE = re.compile(r"Vulkan\d+\W.*llvmpipe.*")  # Mesa's Vulkan on the CPU


class Dri(Gpu):
    vendor: ClassVar[int]
    maker: ClassVar[str]
    pod_resource: ClassVar[str]

    has_card = True
    device_form = rf"/dev/dri/(renderD|card)\d+|{KFD}"
    published_tag = "server-vulkan"
    compose_template = "compose/dri.yaml.j2"

    @classmethod
    def device_paths(cls, inventory: Mapping[str, Any]) -> tuple[str, ...]:
        given = tuple(inventory["llama_gpu_devices"])
        needs_kfd = "rocm" in (inventory["llama_image"] or "") and KFD not in given
        return (*given, KFD) if needs_kfd else given

    def inventory_keys(self) -> Json:
        return {"llama_gpu_devices": list(self.devices)}

    def device(self, path: str, *, on_this_host: bool) -> Device:
        if path == KFD:
            return Device(path, major_of("kfd") if on_this_host else None, 0, "render")
        group = "render" if "render" in path else "video"
        return Device(path, DRM_MAJOR, int(re.sub(r"\D", "", path)), group)

    def default_device(self) -> str:
        """Name none. The names depend on the image, and llama-server itself takes every card."""
        return ""

    def pod_resources(self) -> dict[str, int]:
        return {self.pod_resource: len(self._cards())}

    def check_image(self, list_devices: Callable[[], str]) -> Cause | None:
        listed = re.findall(r"^ +(\w+\d: .*)", list_devices(), re.MULTILINE)
        if any(not _SOFTWARE_DEVICE.match(line) for line in listed):
            return None
        text = f"it finds only {listed[0]}, which is the CPU" if listed else "it finds no card"
        fix = f"Choose an image for this card, and check llama_gpu_devices. ROCm needs {KFD} there."
        return Cause(text, fix)

    @classmethod
    def on_this_machine(cls, taken: Collection[str]) -> tuple[str, ...]:
        """Leave out an integrated card if there is another, as llama-server does."""
        found = [it for it in cls._render_nodes() if _pci_card(it).address not in taken]
        found = [it for it in found if not (_sysfs(it) / "physfn").exists()] or found  # SR-IOV
        return tuple([it for it in found if not cls._is_integrated(it)] or found)

    def is_integrated(self) -> bool:
        return all(map(self._is_integrated, self._cards()))

    @classmethod
    def in_container(cls, container: Json, server: Processes) -> tuple[str, ...]:
        given = [it["PathOnHost"] for it in container["HostConfig"].get("Devices") or ()]
        requests = container["HostConfig"].get("DeviceRequests") or ()
        given += ["/dev"] if any(it.get("Driver") == cls.name for it in requests) else []

        def is_given(path: str) -> bool:
            return any(map(PurePosixPath(path).is_relative_to, given)) or server.has_open(path)

        nodes = tuple(filter(is_given, cls._render_nodes()))
        return (*nodes, KFD) if nodes and is_given(KFD) else nodes

    def pci_cards(self) -> list[pci.PciDevice]:
        return [_pci_card(node) for node in self._cards() if _sysfs(node).is_dir()]

    def read(self) -> Card:
        for path in self.devices:
            state = self.device(path, on_this_host=False).state()
            if state != USABLE or (not _is_suspended(path) and is_blocked(path)):
                fault = f"{path} is {'blocked' if state == USABLE else state}"
                return Card(fault=fault, fault_kind="device files")
        for node in self._cards():
            if not _sysfs(node).is_dir():
                return Card(fault=f"the kernel has no card for {node}", fault_kind="hardware")
            if (card := _pci_card(node)).vendor != self.vendor:
                fault = f"{node} is not {self.maker}'s, but {card.ids}. Check llama_gpu_devices"
                return Card(fault=fault)
        driver = "".join(card.bound_to for card in self.pci_cards()[:1])
        return Card.of([self._memory(node) for node in self._cards()], driver)

    def presence(self, server: Processes, card: Card | None, cards_named: int = 1) -> Presence:
        counted = fdinfo.memory(server)
        if sum(counted.values()) >= IDLE_CLIENT_MIB:
            used = sum(map(bool, counted.values()))
            return Presence.on_cards(sum(counted.values()), True, used, cards_named)
        if counted and not server.has_open(KFD):  # some kernels do not count ROCm's memory
            return Presence(None, True, absence="has no memory on it")
        return Presence(None, any(map(server.has_open, self.devices)))

    def memory_by_process(self) -> dict[int, dict[str, int]]:
        found = {pid: fdinfo.memory(Processes((pid,))) for pid in processes.everyone().pids}
        return {pid: memory for pid, memory in found.items() if memory}

    def memory_of(self, server: Processes) -> dict[str, int]:
        return fdinfo.memory(server)

    def load(self) -> int | None:
        busy = (_number(node, "gpu_busy_percent") for node in self._cards())
        known = [percent for percent in busy if percent is not None]
        return max(known) if known else fdinfo.load()

    def start_failure(self, log: str) -> str | None:
        said = _SOFTWARE_DEVICE.search(log) or re.search("ggml_vulkan: No devices found", log)
        return said[0] if said else None

    def lasting_cause(self, log: str) -> Cause | None:
        if not _SOFTWARE_DEVICE.search(log):
            return None
        fix = "Remove GGML_VK_VISIBLE_DEVICES, or upgrade to an image whose Mesa supports the card."
        return Cause("llvmpipe is Vulkan on the CPU", fix)

    def checks(self) -> tuple[Check, ...]:
        return (
            Check("card", "card", self._check_card),
            Check("host device nodes", "host nodes", self._check_device_files),
            Check("order of the cards", "host nodes", lambda _: numbering.is_fixed(), "extra"),
            Check("driver", "libraries", self._check_in_the_node),
            Check(
                "same cards", "libraries", lambda _: numbering.is_same(self.pci_cards()), "extra"
            ),
        )

    def report(self) -> dict[str, str]:
        return {"card.txt": f"{self.read()}\n{self.memory_by_process()}"}

    def _check_card(self, _: CheckContext) -> CheckResult:
        if not (cards := pci.cards(self.vendor)):
            detail = f"there is no {self.maker} card on the PCI bus"
            return CheckResult(detail, "Check llama_gpu, and the card's slot.", "gpu-lost")
        offered = self._render_nodes()
        for node in (it for it in self._cards() if it not in offered):
            held = ", ".join(f"{it.address} has {it.bound_to or 'no driver'}" for it in cards)
            fix = (
                f"Set llama_gpu_devices to [{', '.join(offered)}]."
                if offered
                else "Read `dmesg`. The card may need its firmware package, or a later kernel."
            )
            return CheckResult(f"{node} is no {self.maker} card ({held})", fix, "gpu-lost")
        return CheckResult(", ".join(f"{it.address} ({it.ids})" for it in self.pci_cards()))

    def _check_device_files(self, _: CheckContext) -> CheckResult:
        return device_files({it: self.device(it, on_this_host=True).state() for it in self.devices})

    def _check_in_the_node(self, _: CheckContext) -> CheckResult:
        if (card := self.read()).fault:
            return CheckResult(card.fault, FIXES[card.fault_kind], "gpu-lost")
        return CheckResult(f"{card.name}, driver {card.driver}")

    def _cards(self) -> list[str]:
        return [path for path in self.devices if "renderD" in path]

    def _memory(self, node: str) -> CardMemory:
        """Read a card's memory. An integrated one keeps a model in GTT, which is RAM that it maps."""
        card, is_integrated = _pci_card(node), self._is_integrated(node)

        def mib(what: str) -> int | None:
            vram, gtt = (_number(node, f"mem_info_{it}_{what}") for it in ("vram", "gtt"))
            return None if vram is None else (vram + (gtt or 0) * is_integrated) // 2**20

        name = (read_text(_sysfs(node) / "product_name") or "").strip()
        name = name or f"{self.maker} card {card.ids}"
        return CardMemory(card.address, name, mib("used"), mib("total"), is_integrated)

    @classmethod
    def _render_nodes(cls) -> list[str]:
        nodes = map(str, sorted(filter(Path.is_char_device, Path("/dev/dri").glob("renderD*"))))
        return [node for node in nodes if _pci_card(node).vendor == cls.vendor]

    @classmethod
    def _is_integrated(cls, node: str) -> bool:
        raise NotImplementedError


class Amd(Dri):
    name, maker, vendor = "amd", "AMD", 0x1002
    pod_resource = "amd.com/gpu"
    host_roles = ("amd",)

    def role_variables(self) -> Json:
        controls = [f"{_sysfs(node)}/power/control" for node in self._cards()]
        return super().role_variables() | {"power_controls": controls}

    def checks(self) -> tuple[Check, ...]:
        return (*super().checks(), Check("card's power", "card", self._check_awake, "extra"))

    def _check_awake(self, _: CheckContext) -> CheckResult:
        for node in (it for it in self._cards() if not self._is_integrated(it)):
            if "auto" in (read_text(_sysfs(node) / "power/control") or ""):
                detail = f"{node} sleeps when it is idle, which moves its model into the host's RAM"
                return CheckResult(detail, DEPLOY, severity="advice")
        return CheckResult("it stays awake")

    @classmethod
    def _is_integrated(cls, node: str) -> bool:
        return not (_sysfs(node) / "board_info").exists()


class Intel(Dri):
    name, maker, vendor = "intel", "Intel", 0x8086
    pod_resource = "gpu.intel.com/i915"

    @classmethod
    def _is_integrated(cls, node: str) -> bool:
        return _pci_card(node).address.startswith("0000:00:02.")


def _sysfs(node: str) -> Path:
    return Path("/sys/class/drm", PurePosixPath(node).name, "device")


def _is_suspended(node: str) -> bool:
    """Opening such a card would wake it."""
    return (read_text(_sysfs(node) / "power/runtime_status") or "").strip() == "suspended"


def _pci_card(node: str) -> pci.PciDevice:
    return pci.describe(_sysfs(node))


def _number(node: str, file: str) -> int | None:
    try:
        return int((_sysfs(node) / file).read_text())
    except (OSError, ValueError):  # a card that is suspended or being reset refuses to be read
        return None
