"""The preflight: all that is downloaded, built and checked while the old server still runs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import Failure, Unfit, refusal
from ..fit import sources as fit
from ..fit.estimate import FreeMemory, together
from ..gpu.base import Card
from ..gpu.kind import Gpu
from ..gpu.kinds import gpu_of
from ..images import build, images
from ..models import integrity, model_files, side_files
from ..models.hub import Hub
from ..models.model_files import ModelDownload
from ..probe import router
from ..profile import members
from ..progress import counted, report, size
from ..stack import project, release_files, server
from ..state import access, disk, releases
from ..state.change import Change
from ..state.releases import Image, Release
from ..state.settings import NodeSettings
from ..system import parallel
from ..system.commands import run
from ..system.host import cores
from . import architectures, compose_checks
from .plan import require_key_if_needed

HEADROOM = 64 * 2**20  # to be left free wherever a change writes
PULL_SPACE = 6 * 2**30  # a large server image, packed and unpacked


def prepare(node: NodeSettings, change: Change, release: Release) -> Release:
    """Get a release's model and image, and refuse if anything is known that would keep it from starting."""
    release = replace(release, cache_ram="")  # it is chosen anew for each start
    folder, hub, old = Path(node.models_dir), Hub(change.hub), server.inspect()
    old = old if old and old.running else None
    gpu = gpu_of(node)
    card = gpu.read() or Card()
    if card.fault:
        raise refusal("", f"the GPU is lost: {card.fault}", "Run doctor to find the cause.")
    release = replace(release, cards=tuple(it.address for it in card.each if it.address))
    secrets_env = access.deployed(node) if change.secrets_env is None else change.secrets_env
    resolved = project.of_release(node, release, secrets_env)
    require_key_if_needed(release, secrets_env, resolved.server.get("environment"))
    docker_root = Path(run("docker", "info", "--format={{.DockerRootDir}}").out.strip())
    mounts = resolved.mounts(docker_root)
    served = release.members
    downloads = [model_files.locate(folder, it.values, hub, it.model, mounts) for it in served]
    sides = [side for it in served for side in side_files.locate(folder, it.values, hub)]
    _check_disk(node, change, release, [*downloads, *sides], docker_root)
    compose_checks.check_network(resolved, release, old, change.request)
    writable = resolved.mounts(docker_root, only_writable=True)
    for member in served:
        side_files.require_present(folder, member, mounts)
        compose_checks.check_slot_folder(member, writable, mounts)
    cache_ram = _check_memory(folder, hub, release, downloads, fit.free_memory(gpu, card), card)
    if cache_ram is not None and "LLAMA_ARG_CACHE_RAM" not in resolved.server["environment"]:
        release = replace(release, cache_ram=str(cache_ram))
    if change.request.starts_neighbours:
        compose_checks.prepare_neighbours(resolved)

    def fetch_models() -> Release:
        for side in sides:
            model_files.fetch(folder, side, hub)
        first, *others = (model_files.fetch(folder, download, hub) for download in downloads)
        fetched = replace(release, model=first, other_models=tuple(others))
        for member in fetched.members:
            model_files.require_right_kind(folder, member)
        if old:
            _repair_current_models(folder, hub)
        return fetched

    no_cache = change.request.no_cache
    wanted = _reusing_the_build(release.image, change)
    obtain_image = partial(images.obtain, wanted, change.build_spec, gpu, no_cache=no_cache)
    release, image = parallel.together(fetch_models, obtain_image)
    if image != release.image:
        compose = release_files.compose_file(release.template, image)
        release = replace(release, image=image, compose=compose)

    release_files.add_models(node, release)  # now, so that a full disk stops no server
    build = compose_checks.try_arguments(node, resolved, release, secrets_env)
    architectures.require_known(folder, release, gpu, mounts)
    for warning in _warnings(release, gpu, build):
        report("note", warning)
    return release


def _warnings(release: Release, gpu: Gpu, build: int) -> Iterator[str]:
    for member in release.members:
        if warning := gpu.warning(member.values):
            yield f"{member.profile}: {warning}"
        for key in ("THREADS", "THREADS_BATCH"):
            if int(threads := member.values.get(key) or 0) > cores():
                yield (
                    f"{member.profile}: {key} is {threads}, but the node has "
                    f"{counted(cores(), 'core')}, which slows it down. Lower {key}."
                )
    evicts = 0 < members.most_loaded(release.values) < len(release.members)
    if evicts and not release.image.release_number and build < router.EVICTS_WHEN_IDLE:
        yield (
            f"{release.profile}: with MODELS_MAX below the number of models, this build may evict a "
            f"model in the middle of an answer. Builds from b{router.EVICTS_WHEN_IDLE} let it finish."
        )


def _repair_current_models(folder: Path, hub: Hub) -> None:
    """Download a current model again if its file is damaged, since a rollback would need that file."""
    for member in current.members if (current := releases.current()) else ():
        if member.model and integrity.damage(folder, member.model):
            try:
                download = model_files.locate(folder, member.values, hub, member.model)
                model_files.fetch(folder, download, hub)
            except Failure as failure:
                report(
                    "warning",
                    f"if this change fails, {member.profile} cannot be restored: {failure}",
                )


def _check_disk(
    node: NodeSettings,
    change: Change,
    release: Release,
    downloads: list[ModelDownload],
    docker_root: Path,
) -> None:
    needs = Counter[Path]()
    for download in downloads:
        needs |= Counter(download.missing_bytes(Path(node.models_dir)))  # two may share a file
    if not release.image.id and not images.is_local(release.image):
        needs[docker_root] += (
            PULL_SPACE if release.image.name else int(change.build_spec.space_gib * 2**30)
        )
    if change.request.is_repair and not needs:
        return  # the reserve makes room for it
    places = [*needs, docker_root, Path(node.stack_dir), disk.RESERVE]
    volume = {place: disk.existing_parent(place).stat().st_dev for place in places}
    for place in places:
        needed = HEADROOM + sum(needs[other] for other in needs if volume[other] == volume[place])
        if (free := disk.free(place)) < needed:
            cause = f"not enough disk space: {size(needed)} is needed, and {size(free)} is free"
            raise refusal(str(disk.existing_parent(place)), cause, "Run prune, or grow the disk.")


def _check_memory(
    folder: Path,
    hub: Hub,
    release: Release,
    downloads: list[ModelDownload],
    room: FreeMemory,
    card: Card,
) -> int | None:
    """Refuse weights that VRAM and RAM together cannot hold. Anything less certain is only a warning.

    Return the MiB that are left for each prompt cache, if it needs a limit.
    """
    most = members.most_loaded(release.values) or 1
    served = list(zip(release.members, downloads, strict=True))
    weights = sorted(it.weight(folder) for member, it in served if not _is_pageable(member))
    off_the_card = sum(weights[-most:]) - (card.total or 0) * 2**20
    is_known = card.total or not room.has_card  # some drivers do not give a card's size
    if is_known and room.ram is not None and off_the_card > room.ram:
        free = f"with the old server gone, {size(room.ram)} is free{room.where}"
        cause = f"needs {size(off_the_card)} of RAM or more; {free}"
        raise Unfit(release.profile, cause, room.ram_remedy)
    try:
        each = {m.profile: fit.of_download(folder, it, m.values, hub, room) for m, it in served}
    except Failure as failure:
        report("note", f"its memory cannot be predicted: {failure}")
        return None
    total = together(each, most)
    for text, remedy in total.warnings(spare=0):
        report("note", f"{release.profile}: {text}", (remedy,))
    return total.cache_ram


def _is_pageable(member: Release) -> bool:
    return member.values.get("MMAP_FLAG") != "--no-mmap" and not member.values.get("MLOCK_FLAG")


def _reusing_the_build(image: Image, change: Change) -> Image:
    """Return the current image for an upgrade to its own ref, if that still names the same commit."""
    current = releases.current()
    if not current or change.request.action != "upgrade" or not image.ref or image.id:
        return image
    if image.ref != current.image.ref or not images.is_local(current.image):
        return image
    commit = image.commit or build.resolve(change.build_spec.repository, image.ref)
    return current.image if commit == current.image.commit else replace(image, commit=commit)
