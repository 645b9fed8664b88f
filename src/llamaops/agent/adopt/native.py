"""Reading a llama-server that runs outside Docker. It can be watched where it is. Writes nothing."""

import os.path
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ..gpu import kinds
from ..gpu.kind import Found
from ..probe.api import Api
from ..profile.keys import AUTO_PROJECTOR, FILE_KEYS
from ..profile.recognise import Recognised, kind_of, recognise
from ..profile.types import MODELS_MOUNT, ON_THE_HUB, is_path
from ..stack import foreign
from ..system import processes
from ..system.commands import assignments
from . import discover, routers
from .convert_profiles import Profile, logging_on

PROFILE = "adopted"


@dataclass(frozen=True)
class NativeServer:
    url: str
    restart: tuple[str, ...]  # empty if no command is known
    gpu: Found
    uses_gpu: bool
    models_dir: str  # empty if its models come from the hub
    profiles: dict[str, Profile]
    api_key: str = field(repr=False)
    needs: tuple[str, ...] = ()  # what a managed stack must be given in the operator's Compose file


def read() -> NativeServer | None:
    """Return None unless the node has just one server, and that is not in Docker."""
    found = [it for it in foreign.find_all() if not it.obstacle]
    if len(found) != 1 or not isinstance(server := found[0].server, foreign.Process):
        return None
    env = assignments(processes.environment(server.pid))
    real = recognise(server.args, env)
    key, is_router = discover.api_key_of(real.aside, server.pid), kind_of(real.values) == "router"
    listed = (
        routers.listed_models(server.url, Api(server.url, key.partition(",")[0]))
        if is_router
        else []
    )
    each = [recognise(it.args, {}).values for it in listed] or [real.values]
    paths = _Paths(processes.folder(server.pid), each)
    if listed:
        running, profiles = routers.read(server.args, env, listed, paths.values_of)
    else:
        running, profiles = Profile(paths.values_of(real, server.args), {}), {}
    profiles = {name: logging_on(it)[0] for name, it in (profiles | {PROFILE: running}).items()}
    cards = kinds.on_this_machine(())
    uses_gpu = is_router or any(map(server.processes().has_open, cards.devices))
    needs = [f"a mount of {file}" for file in dict.fromkeys(paths.outside)]
    needs += [
        f"the variable {it}"
        for it in env
        if it.startswith(kinds.VARIABLES) and it not in real.values
    ]
    return NativeServer(
        server.url, found[0].restart, cards, uses_gpu, paths.models_dir, profiles, key, tuple(needs)
    )


class _Paths:
    """Its files get the paths that they will have once their folder is mounted in a container."""

    def __init__(self, workdir: str, models: list[dict[str, str]]) -> None:
        self._workdir = workdir
        folders = [self._absolute(it["MODEL"]).parent for it in models if is_path(it["MODEL"])]
        common = os.path.commonpath(folders) if folders else ""
        self.models_dir = str(folders[0]) if common == "/" else common
        self.outside: list[str] = []  # the files that are not in that folder

    def values_of(self, real: Recognised, args: list[str]) -> dict[str, str]:
        values, model = {"HOST": "127.0.0.1", "PORT": "8080"} | real.values, real.values["MODEL"]
        values.setdefault("ALIAS", PurePosixPath(model).name if is_path(model) else model)
        for key in FILE_KEYS:
            if key in values and (key not in ("MODEL", "DRAFT_MODEL") or is_path(values[key])):
                values[key] = self._in_the_container(self._absolute(values[key]))
        if file := real.aside.get("HF_FILE"):
            values["MODEL"] = f"{ON_THE_HUB}{model.partition(':')[0]}/{file}"
        elif not is_path(model) and "MMPROJ" not in values and "--no-mmproj" not in args:
            values.setdefault("MMPROJ_FLAG", AUTO_PROJECTOR)
        return values

    def _absolute(self, path: str) -> PurePosixPath:
        return PurePosixPath(os.path.normpath(PurePosixPath(self._workdir, path)))

    def _in_the_container(self, file: PurePosixPath) -> str:
        if self.models_dir and file.is_relative_to(self.models_dir):
            return f"{MODELS_MOUNT}/{file.relative_to(self.models_dir)}"
        self.outside.append(str(file))
        return str(file)
