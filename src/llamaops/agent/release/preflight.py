"""The preflight: all that is downloaded, built and checked while the old server still runs."""

import errno
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..errors import Failure, Unfit, refusal
from ..fit import sources as fit
from ..gpu.base import Card
from ..gpu.nvidia import smi
from ..images import images
from ..models import integrity, model_files
from ..models.hub import Hub
from ..models.model_files import ModelDownload
from ..profile import cache_types
from ..progress import report, size
from ..stack import release_files, server
from ..state import access, disk, releases
from ..state.change import Change
from ..state.releases import Release
from ..state.settings import NodeSettings
from ..state.store import RUNTIME
from ..system.commands import ANY_STATUS, run
from ..system.folders import temporary_folder
from ..system.http import try_to_listen

HEADROOM = 64 * 2**20  # to be left free wherever a change writes
PULL_SPACE = 6 * 2**30  # a CUDA server image, packed and unpacked
TRIAL_CONTAINER = "llama-trial"


def prepare(node: NodeSettings, change: Change, release: Release) -> Release:
    """Get a release's model and image, and refuse if anything is known that would keep it from starting."""
    folder, hub, old = Path(node.models_dir), Hub(change.hub), server.inspect()
    old = old if old and old.running else None
    card = smi.read_card(node.devices) or Card()
    if card.fault:
        raise refusal("", f"the GPU is lost: {card.fault}", "Run doctor to find the cause.")
    download = model_files.locate(folder, release.values, hub, release.model)
    _check_disk(node, change, release, download)
    model_files.require_named_files(folder, release)
    _check_port(release, old)
    _check_memory(folder, hub, release, download, card)

    release = replace(release, model=model_files.fetch(folder, download, hub))
    model_files.require_chat_model(folder, release)
    if old:
        _repair_current_model(folder, hub)
    image = images.obtain(release.image, change.recipe, no_cache=change.request.no_cache)
    if image != release.image:
        release = replace(
            release, image=image, compose=release_files.compose_file(release.template, image)
        )
    secrets_env = access.deployed(node) if change.secrets_env is None else change.secrets_env
    _try_arguments(node, release, secrets_env)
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
    node: NodeSettings, change: Change, release: Release, download: ModelDownload
) -> None:
    docker_root = Path(run("docker", "info", "--format={{.DockerRootDir}}").out.strip())
    needs = Counter(download.missing_bytes(Path(node.models_dir)))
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


def _check_port(release: Release, old: server.Container | None) -> None:
    host, port = release.values["HOST"], release.values["PORT"]
    outgoing = old is not None and old.env.get("PORT") == port
    try:
        try_to_listen(host, 0 if outgoing else int(port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            hint = f"Choose another PORT, or stop what `ss -ltnp sport = {port}` shows."
            raise refusal("", f"port {port} is in use", hint) from None
        raise refusal(
            "", f"cannot listen on {host}", "HOST must be an address of the node."
        ) from None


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


def _try_arguments(node: NodeSettings, release: Release, secrets_env: str) -> None:
    """Have the candidate parse its real arguments, in a throwaway copy of the real service.

    That also proves that Docker can still start such a container.
    """
    with temporary_folder(RUNTIME) as folder:
        (folder / node.compose_file.name).write_text(release.compose)
        (folder / node.env_file.name).write_text(release.env)
        (folder / node.secrets_file.name).write_text(secrets_env)
        for entry in Path(node.stack_dir).iterdir():  # for the Compose file's relative paths
            if not (folder / entry.name).exists():
                (folder / entry.name).symlink_to(entry)
        # --version is given twice: a last flag that lacks its value would take one, and the model would load.
        words = (
            "run",
            "--rm",
            "-T",
            "--no-deps",
            f"--name={TRIAL_CONTAINER}",
            server.CONTAINER,
            *release.args,
        )
        run("docker", "rm", "--force", TRIAL_CONTAINER, accept=ANY_STATUS)
        ran = server.compose(folder, *words, "--version", "--version", accept=ANY_STATUS)
    if ran.status:
        key = access.key_in(secrets_env)
        said = server.hide_api_keys(ran.err.partition("\nusage:")[0], key).strip().splitlines()[-8:]
        error = next((line.strip() for line in said if line.startswith("error")), "")
        cause = f"does not start on {release.image}" + (f": {error}" if error else "")
        hint = "Fix the profile, or choose another build. The old server was not touched."
        raise Unfit(
            release.profile, cause, hint, (it for it in said if not it.startswith("warning"))
        )
