"""The inputs of an estimate: the model's headers, from disk or from the hub, and the free memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .. import gguf
from ..errors import refusal
from ..gpu.base import Card
from ..gpu.kind import Gpu
from ..gpu.kinds import gpu_of
from ..models import model_files, quants
from ..models.hub import Blob, Hub
from ..models.model_files import ModelDownload
from ..profile.types import HUB_FILE, MODELS_MOUNT, is_path
from ..stack import server
from ..state.cards import CardMemory
from ..state.change import HubConfig
from ..state.settings import NodeSettings
from ..system.host import machine_memory, memory
from ..system.systemd import in_container
from .estimate import Estimate, FreeMemory, estimate
from .parts import MIB


def on_node(
    node: NodeSettings, values: dict[str, str], access: HubConfig, given: FreeMemory
) -> Estimate:
    """Estimate on the node.

    Memory that `given` leaves out is what is free once the old server stops.
    """
    folder, gpu = Path(node.models_dir), gpu_of(node)
    free = free_memory(gpu, card := gpu.read()).overridden_by(given)
    mounts = running.mounts if (running := server.inspect()) else {}
    download = model_files.locate(folder, values, hub := Hub(access), mounts=mounts)
    found = of_download(folder, download, values, hub, free)
    order = gpu.in_bus_order()
    agrees = bool(order) and order.items() <= ((running.env if running else order) | values).items()
    return replace(found, notes=[*found.notes, *_notes_on(card.each if card else (), agrees)])


def _notes_on(cards: tuple[CardMemory, ...], server_agrees: bool) -> Iterator[str]:
    if any(card.is_integrated for card in cards):
        yield "the card is integrated, so what it holds comes out of the RAM too"
    if len({card.name for card in cards}) > 1 and not server_agrees:
        names = ", ".join(card.name for card in cards)
        yield f"the cards are counted in this order: {names}. llama-server may put the fastest first"


def of_download(
    folder: Path, download: ModelDownload, values: dict[str, str], hub: Hub, room: FreeMemory
) -> Estimate:
    with refusing(values["MODEL"]):
        if download.downloads:
            header = _header_to_download(download, hub)
        else:
            header = header_on_disk(folder / file for file in _own_files(download.model.files))
        return estimate(header, values, room, _projector_size(folder, values, hub))


def _own_files(files: Sequence[str]) -> list[str]:
    """Leave out a projector and a draft model, whose tensors are not the model's."""
    return [it for it in files if it in quants.shards(files[0]) or quants.is_mtp_head(it)]


def of_hub(values: dict[str, str], access: HubConfig, room: FreeMemory) -> Estimate:
    if is_path(name := values["MODEL"]) and not HUB_FILE.fullmatch(name):
        raise refusal(f"MODEL={name}", "is a file of the node", "Name a copy of it with --file.")
    with refusing(name):
        find = model_files.hub_file if is_path(name) else model_files.on_hub
        download = find(Path(), name, hub := Hub(access))
        return of_download(Path(), download, values, hub, room)


def of_file(path: Path, values: dict[str, str], room: FreeMemory) -> Estimate:
    with refusing(str(path)):
        return estimate(header_on_disk(map(Path, quants.shards(str(path)))), values, room)


def free_memory(gpu: Gpu, card: Card | None) -> FreeMemory:
    """Return the memory that is free once the old server stops."""
    old, seen, machine = server.inspect(), memory(), machine_memory()  # LXCFS shows a guest's limit
    running = old.processes() if old and old.running else None
    freed = running.memory() if running else 0
    ram = min(seen["MemTotal"], seen["MemAvailable"] + freed)
    hosts = machine + freed if machine and in_container() else ram
    own = gpu.memory_of(running) if running else {}

    def free(one: CardMemory) -> int:
        # With one card its address is not read. Older drivers list no processes.
        ours = own.get(one.address, 0) if one.address else sum(own.values())
        others = 0 if running and not own else max((one.used or 0) - ours, 0)
        return ((one.total or 0) - others) * MIB

    cards = gpu.visible(card, old.env if old else {}) if card and card.total else ()
    room = FreeMemory.on_cards([free(it) for it in cards], min(ram, hosts))
    return replace(room, has_card=gpu.has_card, is_the_hosts=hosts < ram)


@contextmanager
def refusing(model: str) -> Iterator[None]:
    """Turn a header that is invalid or cannot be read into a refusal."""
    try:
        yield
    except ValueError as error:
        raise refusal(
            model, str(error), "Check that this is the model, and download it again."
        ) from None
    except OSError as error:
        cause = f"cannot be read: {error.strerror or getattr(error, 'reason', error)}"
        raise refusal(
            str(error.filename or model), cause, "Check its name, and try again."
        ) from None


def header_on_disk(paths: Iterable[Path]) -> gguf.Header:
    def read(path: Path) -> gguf.Header:
        if path.exists() and not path.is_file():
            raise ValueError("it is not a file")
        with path.open("rb") as file:
            return gguf.read(file, path.stat().st_size)

    return _joined(map(read, paths))


def header_on_hub(hub: Hub, repository: str, commit: str, blobs: Iterable[Blob]) -> gguf.Header:
    def read(blob: Blob) -> gguf.Header:
        with hub.head_of(repository, commit, blob) as file:
            return gguf.read(file, blob.size)

    return _joined(map(read, blobs))


def _header_to_download(download: ModelDownload, hub: Hub) -> gguf.Header:
    blobs = {blob.path: blob for blob in download.downloads.values()}
    own = (blobs[path] for path in _own_files(list(blobs)))
    return header_on_hub(hub, download.repository, download.commit, own)


def _projector_size(folder: Path, values: dict[str, str], hub: Hub) -> int:
    """Return 0 if there is none, or if its size is not known."""
    path = values.get("MMPROJ", "")
    file = model_files.on_the_node(path, {MODELS_MOUNT: str(folder)})
    if file and file.is_file():
        return file.stat().st_size
    return model_files.hub_file(folder, path, hub).weight(folder) if HUB_FILE.fullmatch(path) else 0


def _joined(shards: Iterable[gguf.Header]) -> gguf.Header:
    """Combine the headers of a split model. The first shard has the keys, and each has tensors."""
    every = list(shards)
    tensors = {name: tensor for shard in every for name, tensor in shard.tensors.items()}
    return gguf.Header(every[0].keys, tensors, all(shard.is_whole for shard in every))
