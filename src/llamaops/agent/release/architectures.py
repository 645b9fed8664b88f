"""Having a build prove that it knows a model's architecture, while the old server still runs."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .. import gguf
from ..errors import Unfit
from ..gpu.kind import Gpu
from ..models import cache, model_files, quants
from ..models.model_files import Mounts
from ..state import releases
from ..state.releases import Image, Release
from ..state.store import RUNTIME
from ..system.commands import ANY_STATUS, run
from ..system.folders import temporary_folder

UNKNOWN = "unknown model architecture"  # the server's words


def require_known(models: Path, release: Release, gpu: Gpu, mounts: Mounts) -> None:
    with_this_image = (it for it in releases.list_releases() if it.image.id == release.image.id)
    proven = {name for it in with_this_image for name in _used_by(models, it, mounts)}
    for name, file in _used_by(models, release, mounts).items():
        if name not in proven and not _knows(release.image, name, gpu):
            cause = f"{release.image} does not know the architecture {name}, which {file} has"
            hint = "Run upgrade for a newer llama.cpp. Before a first deploy, set llama_ref or llama_image."
            raise Unfit(release.profile, cause, hint)


def _used_by(models: Path, release: Release, mounts: Mounts) -> dict[str, str]:
    """Return each architecture, with the name of a file that has it."""
    found = {}
    for file in _files(models, release, mounts):
        with suppress(OSError, ValueError, KeyError):  # only a model's first shard names one
            found[str(gguf.model_keys(file)["general.architecture"])] = file.name
    return found


def _files(models: Path, release: Release, mounts: Mounts) -> Iterator[Path]:
    for member in release.members:
        for model in filter(None, (member.model, cache.find_draft(models, member.values))):
            yield from (models / it for it in model.files if quants.PROJECTOR not in Path(it).name)
        if draft := model_files.on_the_node(member.values.get("DRAFT_MODEL", ""), mounts):
            yield draft


def _knows(image: Image, architecture: str, gpu: Gpu) -> bool:
    """Give it a model that has only that name. It ends at once, and says which error came first."""
    with temporary_folder(RUNTIME) as folder:
        (folder / "empty.gguf").write_bytes(gguf.empty_model(architecture))
        options = ("--rm", "--network=none", f"--volume={folder}:/trial:ro", *gpu.docker_options())
        ran = run(
            "docker", "run", *options, image.tag, "-m", "/trial/empty.gguf", accept=ANY_STATUS
        )
    return UNKNOWN not in ran.out + ran.err
