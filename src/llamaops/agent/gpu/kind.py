"""The interface to a kind of card. This class itself is the kind `none`: a node that has no card."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ..check import Check
from ..state.cards import CardMemory
from ..state.settings import GpuName
from ..system.processes import Processes
from ..verdict import Cause
from .base import Card, Presence
from .device import Device
from .pci import PciDevice

PUBLISHED_IMAGES = "ghcr.io/ggml-org/llama.cpp"
OVERRIDE = "!override"  # as the only key of a mapping in a service, it stands for that YAML tag
Json = dict[str, Any]


@dataclass(frozen=True)
class Found:
    """The cards that `init` or `adopt` has found."""

    gpu: GpuName = "none"
    devices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Gpu:
    devices: tuple[str, ...] = ()  # the node's device files

    name: ClassVar[GpuName] = "none"
    has_card: ClassVar[bool] = False
    device_form: ClassVar[str] = "(?!)"  # matches each device file that it can have
    published_tag: ClassVar[str] = "server"  # of upstream's image; empty if the node builds one
    compose_template: ClassVar[str] = ""  # its lines in the server's service
    host_roles: ClassVar[tuple[str, ...]] = ()  # for the machine that has the card
    installs_driver: ClassVar[bool] = False  # or else the kernel and the image have all it needs
    choice_variable: ClassVar[str] = ""  # hides cards from the server
    runtime_class: ClassVar[str] = ""  # that a pod needs on k3s

    # From the inventory to the node

    @classmethod
    def device_paths(cls, inventory: Mapping[str, Any]) -> tuple[str, ...]:
        return ()

    def inventory_keys(self) -> Json:
        """Reverse `device_paths`."""
        return {}

    def role_variables(self) -> Json:
        return {"devices": self.devices}

    def device(self, path: str, *, on_this_host: bool) -> Device:
        """Describe a device file. Some of its numbers are known only on the host."""
        raise ValueError(f"{path} is not a device file of a GPU")

    def default_device(self) -> str:
        """Return the DEVICE of a profile that names none."""
        return "none"

    def in_bus_order(self) -> dict[str, str]:
        """Return the variables that make the server count the cards as llamaops does, if any can."""
        return {}

    def docker_options(self) -> list[str]:
        return [f"--device={path}" for path in self.devices]

    def pod_resources(self) -> dict[str, int]:
        """Return what a pod asks the card's device plugin for."""
        return {}

    def build_arguments(self, toolkit_version: str | None) -> dict[str, str]:
        return {}

    def warning(self, profile: Mapping[str, str]) -> str:
        """Say why this profile suits the card badly, if it does."""
        return ""

    def check_image(self, list_devices: Callable[[], str]) -> Cause | None:
        """Say why an image would not use the card, if that can be known before it starts."""
        return None

    # Finding cards

    @classmethod
    def on_this_machine(cls, taken: Collection[str]) -> tuple[str, ...]:
        """Return the device files for this machine's cards, without those at the `taken` addresses."""
        return ()

    def is_integrated(self) -> bool:
        return False

    def least_vram_mib(self, taken: Collection[str]) -> int:
        """Return the VRAM that its cards are known to have, even before `provision`."""
        return (card.total or 0) if (card := self.read()) else 0

    def suited_tag(self, taken: Collection[str]) -> str:
        """Return the tag of an upstream image that saves these cards a build, if there is one."""
        return ""

    @classmethod
    def in_container(cls, container: Json, server: Processes) -> tuple[str, ...]:
        """Return the device files for the cards that Docker gives to a container."""
        return ()

    @classmethod
    def is_passed_by(cls, hooks: list[str], variables: Mapping[str, str]) -> bool:
        """Return whether one of a container's mount hooks gives it the card, with these variables."""
        return False

    def keep_choice_of_cards(self, service: Json) -> bool:
        """Make an adopted service's request for cards replace ours. Return whether it has one."""
        return False

    def pci_cards(self) -> list[PciDevice]:
        """List the cards that its driver takes, and that no virtual machine can have too."""
        return []

    # Reading them

    def read(self) -> Card | None:
        """Read the cards, or return None if the driver does not answer."""
        return None

    def presence(self, server: Processes, card: Card | None, cards_named: int = 1) -> Presence:
        """Gather the signs that a server is on its cards."""
        return Presence(None, holds_nodes=False)

    def memory_by_process(self) -> dict[int, dict[str, int]]:
        """Map process IDs to their MiB on each card. A driver may list no process."""
        return {}

    def memory_of(self, server: Processes) -> dict[str, int]:
        """Return the MiB that these processes use on each card."""
        own = [it for pid, it in self.memory_by_process().items() if pid in server.pids]
        return {card: sum(it.get(card, 0) for it in own) for each in own for card in each}

    def visible(self, card: Card, env: Mapping[str, str]) -> tuple[CardMemory, ...]:
        """Return the cards that a server with these variables sees, in the order of their addresses."""
        places = [it.strip() for it in env.get(self.choice_variable, "").split(",")]
        if all(it.isdecimal() and int(it) < len(card.each) for it in places):
            return tuple(card.each[int(it)] for it in places)
        return card.each

    def load(self) -> int | None:
        """Return how busy the busiest card is, in per cent."""
        return None

    def slowdown(self) -> str | None:
        """Say why a card has lowered its clocks, if it has."""
        return None

    # Finding faults

    def start_failure(self, log: str) -> str | None:
        """Return the line in which llama-server says that it is not on the card."""
        return None

    def lasting_cause(self, log: str) -> Cause | None:
        """Say why no restart would bring a server with this log onto the card."""
        return None

    def loss_in(self, container_id: str) -> str | None:
        """Return the error that shows that a running container has lost the card."""
        return None

    def checks(self) -> tuple[Check, ...]:
        """Return its checks for `doctor`, which sorts them among the others by their layers."""
        return ()

    def next_driver(self) -> str | None:
        """Return the driver's version after the next boot, if a guest's libraries must match it."""
        return None

    def report(self) -> dict[str, str]:
        """Return files about the card, for a support archive or an incident."""
        return {}
