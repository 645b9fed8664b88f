"""Converting a hand-built stack to inventory settings, profiles and a Compose file. Writes nothing."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import Failure, refusal
from ..gpu import kinds
from ..gpu.kind import Found
from ..profile import dotenv
from ..profile.recognise import kind_of, recognise
from ..stack import other_restarters
from ..stack.project import Project
from ..state import releases
from ..system import dockerd, processes
from ..system.files import read_text
from ..system.redact import is_secret
from . import alternatives, definition, discover, own_file, routers
from .convert_profiles import Profile, ProfileReader, logging_on
from .discover import Stack
from .model_paths import find_folder

_SET_BY_A_SHELL = ("PWD", "OLDPWD", "SHLVL", "_", "HOME", "HOSTNAME", "TERM", "PATH", "LC_CTYPE")


@dataclass(frozen=True)
class Conversion:
    container: str
    project: str
    folder: str
    address: str
    image: str
    models_dir: str
    cards: tuple[int, ...]
    active: str
    profiles: dict[str, Profile]
    keepers: list[str]  # what a takeover stops
    other_guards: list[str]  # other restarters, which a takeover leaves running
    notes: list[str]
    api_key: str = field(repr=False)
    service: str = "llama-server"
    neighbours: tuple[str, ...] = ()
    compose: str = field(default="", repr=False)  # the operator's own Compose file, as JSON
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # the files for secrets.d
    changes: tuple[str, ...] = ()  # what a takeover does not keep as it is
    muted: tuple[str, ...] = ()  # flags that silenced its log, and are dropped
    gpu: Found = field(default_factory=Found)


def read(container: str | None) -> Conversion:
    if release := releases.current():
        raise refusal(
            "", f"llamaops serves {release.profile} here already", "There is nothing to adopt."
        )
    with alternatives.offered():
        return convert(discover.find(container))


def convert(stack: Stack) -> Conversion:
    is_router = kind_of(stack.recognised.values) == "router"
    served = routers.listed_models(stack.container, stack.api()) if is_router else []
    first = recognise(served[0].args, {}) if served else stack.recognised
    models = find_folder(stack, first.values.get("MODEL", ""))
    project, notes = definition.read(stack), list[str]()
    _refuse_if_lost(stack, project, models)
    container = dockerd.container(stack.container) or {}
    cards = kinds.in_container(container, processes.of_container(container["State"]["Pid"]))
    gpu = kinds.gpu_of(cards)
    reader = ProfileReader(stack, models, gpu)
    files = {path.stem: path for path in sorted(Path(stack.folder).glob("configs/*.env"))}
    running, profiles = (
        routers.read(stack.args, stack.env, served, reader.values_of)
        if served
        else (reader.running(), {})
    )
    muted = dict.fromkeys(
        flag for it in (running, *profiles.values()) for flag in logging_on(it)[1]
    )
    running = logging_on(running)[0]
    profiles = {name: logging_on(it)[0] for name, it in profiles.items()}
    files = {} if served else files
    for name, path in {} if stack.is_plain else files.items():
        try:
            profile, variables = reader.of_file(path)
            profiles[name] = logging_on(profile)[0]
            notes += _notes_on(name, variables, stack)
        except Failure as failure:
            notes.append(f"{path} is left out: {failure.problems[0].cause}")
    active = _name_of(running, files, profiles, Path(stack.env_file))
    _add_what_its_script_does(stack, project)
    own = own_file.make(
        project,
        stack.container,
        stack.folder,
        str(models),
        stack.mounts,
        set(stack.neighbours),
        gpu,
        _known_secrets(stack),
    )
    changes = [f"Docker's setting {name} is not kept" for name in definition.left_out(stack)]
    changes += [f"{it} is not kept: the watchdog reads the server's log" for it in muted]
    changes += routers.differences(served)
    if unset := definition.unset_variables(stack):
        notes.append(
            f"{', '.join(unset)} is not set in .env. Outside `environment`, it is read as empty"
        )
    if stack.is_wrapped:
        changes.append(
            "its start script no longer runs. The arguments and variables that it sets are kept"
        )
    restarters, compose = list(map(str, stack.restarters())), json.dumps(own.document)
    return Conversion(
        container=stack.container,
        project=stack.project,
        folder=stack.folder,
        address=f"{stack.host}:{stack.port}",
        image=stack.image_name,
        models_dir=str(models),
        cards=gpu.role_variables().get("cards", ()),
        active=active,
        profiles=profiles | {active: running},
        keepers=restarters,
        other_guards=[guard for guard in other_restarters.find() if guard not in restarters],
        notes=notes,
        api_key=stack.api_key,
        service=stack.service,
        neighbours=tuple(project.neighbours),
        compose=compose,
        secrets={f"{name}.env": dotenv.dumps(values) for name, values in own.secrets.items()}
        | {name: json.dumps(document) for name, document in own.private.items()},
        changes=(*own.changes, *changes),
        muted=tuple(muted),
        gpu=cards,
    )


def _name_of(
    running: Profile, files: dict[str, Path], profiles: dict[str, Profile], env: Path
) -> str:
    alike = [name for name, profile in profiles.items() if profile.values == running.values]
    copied = [name for name in alike if read_text(files[name]) == read_text(env)]
    return next(iter(copied or alike), "running" if "adopted" in files | profiles else "adopted")


def _add_what_its_script_does(stack: Stack, project: Project) -> None:
    """Give the server's service the user and the variables that its script sets."""
    server = project.document["services"][project.service]
    if stack.identity:
        user, group, *others = stack.identity
        server |= {"user": f"{user}:{group}"} | ({"group_add": others} if others else {})
    for name, value in stack.exported.items():
        if name not in _SET_BY_A_SHELL:
            server.setdefault("environment", {})[name] = value.replace("$", "$$")


def _notes_on(profile: str, variables: dict[str, str], stack: Stack) -> list[str]:
    """Name the variables in which a profile differs from the running one. A profile cannot hold them."""
    return [
        f"{profile} has its own {name}; every profile gets the running server's"
        for name, value in variables.items()
        if not own_file.is_carried_by_the_profile(name)
        and stack.env.get(name) != value
        and name.startswith((*kinds.VARIABLES, "OMP_", "LLAMA_", "LD_"))
    ]


def _refuse_if_lost(stack: Stack, project: Project, models: Path) -> None:
    for name, service in project.neighbours.items():
        if any(
            mount.get("source") == f"{stack.folder}/.env" for mount in service.get("volumes", ())
        ):
            hint = "Give that service a file of its own, and run this again."
            raise refusal(name, "mounts .env, which llamaops would replace with a profile", hint)
    if not stack.is_plain and re.search("/volumes/[0-9a-f]{64}/", str(models)):
        cause = "has its models in a volume with no name, which a rollback would not find again"
        raise refusal(stack.container, cause, "Move them to a folder or a named volume first.")


def _known_secrets(stack: Stack) -> list[str]:
    """Compose may have put one of these anywhere, and there it can look like any word."""
    variables = dotenv.values(read_text(Path(stack.env_file)) or "").items()
    values = [value for name, value in variables if is_secret(name, value)]
    return [value for value in (*values, *stack.api_key.split(",")) if len(value) > 5]
