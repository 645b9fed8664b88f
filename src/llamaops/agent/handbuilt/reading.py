"""Reading a hand-built stack as inventory settings and profiles. Writes nothing."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from .. import guards
from ..errors import Failure, refusal
from ..profile import dotenv
from ..profile.keys import KEYS, PASSED_THROUGH
from ..profile.recognise import Recognised, recognise
from ..profile.types import MODELS_MOUNT, is_path
from ..programs import run
from ..release import cache, images, record
from ..system import read_text
from . import stack as stacks
from .stack import Stack


@dataclass(frozen=True)
class Profile:
    values: dict[str, str]
    ignored: dict[str, str]  # keys of its file that never reached the server


@dataclass(frozen=True)
class Reading:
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
    other_guards: list[str]  # and what it does not
    notes: list[str]
    api_key: str = field(repr=False)


def read(container: str | None) -> Reading:
    if release := record.current():
        raise refusal(
            "", f"llamaops serves {release.profile} here already", "There is nothing to adopt."
        )
    stack, notes = stacks.find(container), list[str]()
    models = _models_folder(stack)
    files = {path.stem: path for path in sorted(Path(stack.folder).glob("configs/*.env"))}
    profiles = {}
    for name, path in files.items():
        try:
            profiles[name] = _profile(stack, models, _resolved(stack, path), path)
        except Failure as failure:
            notes.append(f"{path} is left out: {failure.problems[0].cause}")
    running = _profile(stack, models, stack.recognised, Path(stack.env_file))
    active = _name_of(running, files, profiles, Path(stack.env_file))
    keepers = list(map(str, stack.keepers()))
    cards = sorted(
        int(node.name[6:]) for node in Path("/dev").glob("nvidia[0-9]*") if node.is_char_device()
    )
    return Reading(
        container=stack.container,
        project=stack.project,
        folder=stack.folder,
        address=f"{stack.host}:{stack.port}",
        image=stack.image_name,
        models_dir=str(models),
        cards=tuple(cards),
        active=active,
        profiles=profiles | {active: running},
        keepers=keepers,
        other_guards=[guard for guard in guards.others() if guard not in keepers],
        notes=notes + _remarks(stack, running),
        api_key=stack.api_key,
    )


def shown(key: str, value: str) -> str:
    """Only a profile key's value, or a small number, is surely no secret."""
    return value if key in KEYS or re.fullmatch(r"[\d.]{0,4}", value) else "***"


def other_services(stack: Stack) -> list[str]:
    return sorted(set(run(*stack.compose(), "config", "--services").out.split()) - {stack.service})


def _name_of(
    running: Profile, files: dict[str, Path], profiles: dict[str, Profile], env: Path
) -> str:
    alike = [name for name, profile in profiles.items() if profile.values == running.values]
    copied = [name for name in alike if read_text(files[name]) == read_text(env)]
    return next(iter(copied or alike), "running" if "adopted" in files else "adopted")


def _resolved(stack: Stack, env_file: Path) -> Recognised:
    """The arguments that Compose would give it from another file."""
    if stack.is_wrapped:
        raise refusal("", "a script makes the arguments, so only the running ones can be read", "")
    config = json.loads(run(*stack.compose(str(env_file)), "config", "--format=json").out)
    service = config["services"][stack.service]
    image = (images.describe(stack.image_id) or {}).get("Config", {})
    entrypoint = service.get("entrypoint") or image.get("Entrypoint") or []
    words = [word.replace("$$", "$") for word in [*entrypoint, *(service.get("command") or [])]]
    env = dict(entry.partition("=")[::2] for entry in image.get("Env") or [])
    env |= {name: value for name, value in service.get("environment", {}).items() if value}
    if _passes_its_env_file(stack):  # Compose has read the active one for that
        active = _written(Path(stack.env_file))
        env = {name: value for name, value in env.items() if active.get(name) != value} | _written(
            env_file
        )
    return recognise(words[1:], env)


def _profile(stack: Stack, models: Path, real: Recognised, file: Path) -> Profile:
    values = real.values | {"HOST": stack.host, "PORT": stack.port}
    values["MODEL"] = _model(stack, models, values.get("MODEL", ""), real.aside.get("HF_FILE", ""))
    for key in ("MMPROJ", "EXTRA_ARGS"):
        if (
            words := shlex.split(values.get(key, ""))
            if key == "EXTRA_ARGS"
            else [values.get(key, "")]
        ):
            moved = [_moved(stack, models, word) or word for word in words]
            values[key] = shlex.join(moved) if key == "EXTRA_ARGS" else moved[0]
    if not values["MMPROJ"]:
        del values["MMPROJ"]
    compose = "".join(read_text(Path(path)) or "" for path in stack.compose_files)
    passed = _passes_its_env_file(stack)
    ignored = {
        key: shown(key, value)
        for key, value in _written(file).items()
        if not re.search(
            rf"\$\{{?{re.escape(key)}\b|^[\s-]*{re.escape(key)}:?\s*$", _uncommented(compose), re.M
        )
        and not (
            passed and (stack.is_wrapped or key.startswith((*PASSED_THROUGH, "LLAMA_", "HF_")))
        )
    }
    return Profile(values, ignored)


def _models_folder(stack: Stack) -> Path:
    """The node's folder that holds the running model, by llama-server's own order of caches."""
    model, env = stack.recognised.values.get("MODEL", ""), stack.env
    if is_path(model):
        holders = [mount for mount in stack.mounts if Path(model).is_relative_to(mount)]
        if holders and (folder := Path(stack.mounts[max(holders, key=len)])):
            return folder if folder.is_dir() else folder.parent
    home = env.get("XDG_CACHE_HOME") or f"{env.get('HOME', '/root')}/.cache"
    named = (env.get(name) for name in ("LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"))
    usual = (
        env.get("HF_HOME") and f"{env['HF_HOME']}/hub",
        f"{home}/huggingface/hub",
        f"{home}/llama.cpp",
    )
    for root in filter(None, map(stack.on_the_node, filter(None, (*named, *usual)))):
        if model and (cache.repository_folder(root, model).is_dir() or _flat_files(root, model)):
            return root
    cause = f"its model {model or '(none is named)'} is in no folder or volume of the node"
    raise refusal(stack.container, cause, "Mount its cache first: a new container would lose it.")


def _model(stack: Stack, models: Path, model: str, file: str) -> str:
    """By its hub name where the toolkit will find it so, and otherwise by its path."""
    if is_path(model):
        if not (moved := _moved(stack, models, model)):
            raise refusal("", f"its model {model} is not in {models}", "")
        return moved
    snapshots = cache.repository_folder(models, model).glob(f"snapshots/*/{file}") if file else ()
    found = [*snapshots] or (
        [] if cache.find(models, model) and not file else _flat_files(models, model, file)
    )
    if file and not found:
        raise refusal("", f"{file} of {model} has not been downloaded", "")
    return f"{MODELS_MOUNT}/{found[0].relative_to(models)}" if found else model


def _flat_files(root: Path, model: str, file: str = "") -> list[Path]:
    """Older builds kept OWNER_REPOSITORY_FILE."""
    repository, quant = cache.split_name(model)
    start = f"{repository.replace('/', '_')}_"
    names = [path.name for path in root.glob("*.gguf") if path.name.startswith(start)]
    return [
        root / name
        for name in ([n for n in names if n.endswith(file)] if file else cache.choose(names, quant))
    ]


def _moved(stack: Stack, models: Path, inside: str) -> str | None:
    path = stack.on_the_node(inside) if inside.startswith("/") else None
    return (
        f"{MODELS_MOUNT}/{path.relative_to(models)}"
        if path and path.is_relative_to(models)
        else None
    )


def _remarks(stack: Stack, running: Profile) -> list[str]:
    words = shlex.split(running.values.get("EXTRA_ARGS", ""))
    notes = [
        f"{word} is outside the models folder, which is all that the new container sees"
        for word in words
        if word.startswith("/")
        and not word.startswith(f"{MODELS_MOUNT}/")
        and stack.on_the_node(word)
    ]
    if not is_path(running.values["MODEL"]) and not {"--no-mmproj", "--mmproj"} & set(stack.args):
        notes.append(
            "the toolkit passes --no-mmproj: for a vision model, name the projector in MMPROJ"
        )
    if others := other_services(stack):
        notes.append(
            f"its Compose project also has {', '.join(others)}, which must move out before a takeover"
        )
    return notes


def _passes_its_env_file(stack: Stack) -> bool:
    compose = _uncommented("".join(read_text(Path(path)) or "" for path in stack.compose_files))
    return bool(
        re.search(rf"env_file:[^:]*(path:[^:]*)?{re.escape(Path(stack.env_file).name)}", compose)
    )


def _uncommented(text: str) -> str:
    return re.sub(r"(?m)^\s*#.*$", "", text)


def _written(file: Path) -> dict[str, str]:
    return dotenv.values((read_text(file) or "").removeprefix("\ufeff"))
