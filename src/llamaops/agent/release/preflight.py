"""The preflight: all that is downloaded, built and checked while the old server still runs."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..errors import Failure, Unfit, refusal
from ..fit import sources as fit
from ..gpu.base import Card
from ..gpu.nvidia import smi
from ..images import images
from ..models import integrity, model_files, side_files
from ..models.hub import Hub
from ..models.model_files import ModelDownload
from ..profile import cache_types
from ..progress import report, size
from ..stack import project, release_files, server
from ..state import access, disk, releases
from ..state.change import Change
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..system.commands import run
from . import compose_checks

HEADROOM = 64 * 2**20  # to be left free wherever a change writes
PULL_SPACE = 6 * 2**30  # a CUDA server image, packed and unpacked


def prepare(node: NodeSettings, change: Change, release: Release) -> Release:
    """Get a release's model and image, and refuse if anything is known that would keep it from starting."""
    folder, hub, old = Path(node.models_dir), Hub(change.hub), server.inspect()
    old = old if old and old.running else None
    card = smi.read_card(node.devices) or Card()
    if card.fault:
        raise refusal("", f"the GPU is lost: {card.fault}", "Run doctor to find the cause.")
    secrets_env = access.deployed(node) if change.secrets_env is None else change.secrets_env
    resolved = project.of_release(node, release, secrets_env)
    docker_root = Path(run("docker", "info", "--format={{.DockerRootDir}}").out.strip())
    mounts = resolved.mounts(docker_root)
    download = model_files.locate(folder, release.values, hub, release.model, mounts)
    sides = side_files.locate(folder, release.values, hub)
    _check_disk(node, change, release, [download, *sides], docker_root)
    side_files.require_present(folder, release, mounts)
    compose_checks.check_network(resolved, release, old, change.request.action)
    compose_checks.check_slot_folder(
        release, resolved.mounts(docker_root, only_writable=True), mounts
    )
    _check_memory(folder, hub, release, download, card)

    if change.request.action in ("deploy", "rollback"):
        compose_checks.prepare_neighbours(resolved)
    for side in sides:
        model_files.fetch(folder, side, hub)
    release = replace(release, model=model_files.fetch(folder, download, hub))
    model_files.require_chat_model(folder, release)
    if old:
        _repair_current_model(folder, hub)
    image = images.obtain(release.image, change.recipe, no_cache=change.request.no_cache)
    if image != release.image:
        release = replace(
            release, image=image, compose=release_files.compose_file(release.template, image)
        )
    compose_checks.try_arguments(node, resolved, release, secrets_env)
    if warning := cache_types.warning(release.values):
        report("note", f"{release.profile}: {warning}")
    return release


def _repair_current_model(folder: Path, hub: Hub) -> None:
    """Download the current model again if its file is damaged, since a rollback would need that file."""
    current = releases.current()
    if not current or not current.model or not integrity.damage(folder, current.model):
        return
    try:
        model_files.fetch(
            folder, model_files.locate(folder, current.values, hub, current.model), hub
        )
    except Failure as failure:
        report("warning", f"if this change fails, {current.profile} cannot be restored: {failure}")


def _check_disk(
    node: NodeSettings,
    change: Change,
    release: Release,
    downloads: list[ModelDownload],
    docker_root: Path,
) -> None:
    needs = Counter[Path]()
    for download in downloads:
        needs.update(download.missing_bytes(Path(node.models_dir)))
    if not release.image.id and not images.is_local(release.image):
        needs[docker_root] += (
            PULL_SPACE if release.image.name else int(change.recipe.space_gib * 2**30)
        )
    if change.request.action in ("rollback", "restart", "start") and not needs:
        return  # these must work on a full disk, which the reserve makes possible
    places = [*needs, docker_root, Path(node.stack_dir), disk.RESERVE]
    volume = {place: disk.existing_parent(place).stat().st_dev for place in places}
    for place in places:
        needed = HEADROOM + sum(needs[other] for other in needs if volume[other] == volume[place])
        if (free := disk.free(place)) < needed:
            cause = f"not enough disk space: {size(needed)} is needed, and {size(free)} is free"
            raise refusal(str(disk.existing_parent(place)), cause, "Run prune, or grow the disk.")


def _check_memory(
    folder: Path, hub: Hub, release: Release, download: ModelDownload, card: Card
) -> None:
    """Refuse weights that VRAM and RAM together cannot hold.

    Anything less certain is only a warning.
    """
    values, room = release.values, fit.free_memory(card)
    off_the_card = download.weight(folder) - (card.total or 0) * 2**20
    pageable = values.get("MMAP_FLAG") != "--no-mmap" and not values.get("MLOCK_FLAG")
    if room.ram is not None and off_the_card > room.ram and not pageable:
        free = f"with the old server gone, {size(room.ram)} is free"
        cause = f"needs {size(off_the_card)} of RAM or more; {free}"
        raise Unfit(release.profile, cause, "Give the guest more memory, or use a smaller quant.")
    try:
        for text, remedy in fit.of_download(folder, download, values, hub, room).warnings(spare=0):
            report("note", f"{release.profile}: {text}", (remedy,))
    except Failure as failure:
        report("note", f"its memory cannot be predicted: {failure}")
