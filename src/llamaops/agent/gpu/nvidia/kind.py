"""NVIDIA's cards, through CUDA. What a watchdog's pass does not need is imported where it is used."""

from collections.abc import Collection, Mapping
from typing import Any

from ...check import Check
from ...system import systemd
from ...system.commands import ANY_STATUS, run
from ...system.processes import Processes
from ...verdict import Cause
from .. import pci
from ..base import Card, Presence
from ..device import Device, major_of
from ..kind import Gpu, Json
from . import devices, failures, smi

LARGEST_IDLE_MIB = 1024  # some cards show 600 MiB in use with nothing on them


class Nvidia(Gpu):
    name = "nvidia"
    has_card = installs_driver = True
    device_form = devices.FORM
    published_tag = ""
    compose_template = "compose/nvidia.yaml.j2"
    host_roles = ("nvidia",)
    choice_variable = "CUDA_VISIBLE_DEVICES"
    runtime_class = "nvidia"

    @classmethod
    def device_paths(cls, inventory: Mapping[str, Any]) -> tuple[str, ...]:
        return devices.paths(inventory["nvidia_cards"])

    def inventory_keys(self) -> Json:
        return {"nvidia_cards": list(devices.minors(self.devices))}

    def role_variables(self) -> Json:
        cards = devices.minors(self.devices)
        return {"cards": cards, "devices": devices.paths(cards)}

    def device(self, path: str, *, on_this_host: bool) -> Device:
        return devices.device(path, major_of(devices.UVM_DRIVER) if on_this_host else None)

    def default_device(self) -> str:
        """Name every card, so that a start without one fails. CUDA counts them from 0."""
        return ",".join(f"CUDA{index}" for index, _ in enumerate(devices.minors(self.devices)))

    def in_bus_order(self) -> dict[str, str]:
        """By itself, CUDA puts the fastest card first."""
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if len(devices.minors(self.devices)) > 1 else {}

    def docker_options(self) -> list[str]:
        return ["--gpus=all"]

    def pod_resources(self) -> dict[str, int]:
        return {"nvidia.com/gpu": len(devices.minors(self.devices))}

    def build_arguments(self, toolkit_version: str | None) -> dict[str, str]:
        from . import cuda

        architectures, driver, names = smi.build_target()
        return {
            "CUDA_VERSION": toolkit_version or cuda.cuda_version(architectures, driver),
            **cuda.code_for(architectures, names),
        }

    def warning(self, profile: Mapping[str, str]) -> str:
        from . import cuda

        return cuda.cache_warning(profile)

    @classmethod
    def on_this_machine(cls, taken: Collection[str]) -> tuple[str, ...]:
        from . import driver

        if systemd.in_container():
            minors = devices.card_numbers()
        else:
            usable = [it.address for it in driver.free_cards(taken)]
            known = [it for it in map(devices.minor_of, usable) if it is not None]
            minors = tuple(sorted(known) or range(len(usable)))
        return devices.paths(minors) if minors else ()

    def least_vram_mib(self, taken: Collection[str]) -> int:
        from . import cards, driver

        return 6144 * sum(it.is_among(cards.LARGE_CARDS) for it in driver.free_cards(taken))

    def suited_tag(self, taken: Collection[str]) -> str:
        from . import cards, driver

        free, version = driver.free_cards(taken), smi.module_version()
        has_code = free and all(it.is_among(cards.IN_THE_PUBLISHED_IMAGE) for it in free)
        # With no driver yet, `provision` installs one that is new enough.
        is_too_old = version and int(version.partition(".")[0]) < cards.PUBLISHED_IMAGES_DRIVER
        return "server-cuda" if has_code and not is_too_old else ""

    @classmethod
    def in_container(cls, container: Json, server: Processes) -> tuple[str, ...]:
        given = container["HostConfig"]
        requests = [it for it in given.get("DeviceRequests") or () if it.get("Driver") != "amd"]
        is_asked_for = requests or given.get("Runtime") == "nvidia"
        is_listed = any("nvidia" in it["PathOnHost"] for it in given.get("Devices") or ())
        uses_one = is_asked_for or is_listed or server.has_open(devices.UVM)
        return devices.paths(devices.card_numbers() or (0,)) if uses_one else ()

    @classmethod
    def is_passed_by(cls, hooks: list[str], variables: Mapping[str, str]) -> bool:
        shows_a_card = variables.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none")
        return shows_a_card and any(hook.endswith("/hooks/nvidia") for hook in hooks)

    def keep_choice_of_cards(self, service: Json) -> bool:
        from . import compose

        return compose.keep_choice_of_cards(service)

    def pci_cards(self) -> list[pci.PciDevice]:
        return pci.cards(devices.VENDOR)  # the driver takes every one

    def read(self) -> Card | None:
        return smi.read_card(self.devices)

    def presence(self, server: Processes, card: Card | None, cards_named: int = 1) -> Presence:
        holds_nodes = server.has_open(devices.UVM)
        is_full = card and (card.most_used or 0) >= LARGEST_IDLE_MIB
        if holds_nodes and is_full and cards_named == 1:
            return Presence(None, holds_nodes)
        listed = self.memory_by_process()
        own = {address for pid in server.pids for address in listed.get(pid, ())}
        vram = sum(mib for pid in server.pids for mib in listed.get(pid, {}).values())
        # In a guest, older drivers list no process, or list the host's IDs.
        if not own and Processes(tuple(listed)).has_open(devices.UVM):
            return Presence(None, holds_nodes, absence="has no memory on it")
        return Presence.on_cards(vram, holds_nodes, len(own), cards_named)

    def memory_by_process(self) -> dict[int, dict[str, int]]:
        return smi.memory_by_process()

    def load(self) -> int | None:
        return smi.utilization()

    def slowdown(self) -> str | None:
        return smi.slowdown()

    def start_failure(self, log: str) -> str | None:
        return failures.in_start_log(log)

    def lasting_cause(self, log: str) -> Cause | None:
        return failures.wrong_image(log) or failures.stale_cdi_spec()

    def loss_in(self, container_id: str) -> str | None:
        return failures.in_container(container_id)

    def checks(self) -> tuple[Check, ...]:
        from . import host_checks, node_checks

        return (*host_checks.CHECKS, *node_checks.CHECKS)

    def next_driver(self) -> str | None:
        from . import driver

        return driver.next_version()

    def report(self) -> dict[str, str]:
        said = run("nvidia-smi", timeout=10, accept=ANY_STATUS).tail(200)
        return {"nvidia-smi.txt": "\n".join(said)}
