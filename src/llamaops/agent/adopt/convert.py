"""Converting a hand-built stack to inventory settings and profiles. Writes nothing."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import Failure, refusal
from ..gpu.nvidia import devices
from ..images import images
from ..profile import dotenv
from ..profile.keys import KEYS, PASSED_THROUGH
from ..profile.recognise import Recognised, recognise
from ..profile.types import MODELS_MOUNT, is_path
from ..stack import other_restarters
from ..state import releases
from ..system.commands import assignments, run
from ..system.files import read_text
from . import discover
from .discover import Stack
from .model_paths import find_folder, model_name, new_path


@dataclass(frozen=True)
class Profile:
    values: dict[str, str]
    ignored: dict[str, str]  # keys of its file that never reached the server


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


def read(container: str | None) -> Conversion:
    if release := releases.current():
        raise refusal(
            "", f"llamaops serves {release.profile} here already", "There is nothing to adopt."
        )
    stack, notes = discover.find(container), list[str]()
    models = find_folder(stack)
    files = {path.stem: path for path in sorted(Path(stack.folder).glob("configs/*.env"))}
    profiles = {}
    for name, path in files.items():
        try:
            profiles[name] = _profile(stack, models, _resolved(stack, path), path)
        except Failure as failure:
            notes.append(f"{path} is left out: {failure.problems[0].cause}")
    running = _profile(stack, models, stack.recognised, Path(stack.env_file))
    active = _name_of(running, files, profiles, Path(stack.env_file))
    restarters = list(map(str, stack.restarters()))
    return Conversion(
        container=stack.container,
        project=stack.project,
        folder=stack.folder,
        address=f"{stack.host}:{stack.port}",
        image=stack.image_name,
        models_dir=str(models),
        cards=devices.card_numbers(),
        active=active,
        profiles=profiles | {active: running},
        keepers=restarters,
        other_guards=[guard for guard in other_restarters.find() if guard not in restarters],
        notes=notes + _notes(stack, running),
        api_key=stack.api_key,
    )


def shown(key: str, value: str) -> str:
    """Return a value for display.

    Unless it is a profile key's or a small number, it may be a secret.
    """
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
    """Work out the arguments that Compose would give the server from another `.env` file."""
    if stack.is_wrapped:
        raise refusal(
            "", "a script builds the arguments, so only the running profile can be read", ""
        )
    config = json.loads(run(*stack.compose(str(env_file)), "config", "--format=json").out)
    service = config["services"][stack.service]
    image = (images.describe(stack.image_id) or {}).get("Config", {})
    entrypoint = service.get("entrypoint") or image.get("Entrypoint") or []
    words = [word.replace("$$", "$") for word in [*entrypoint, *(service.get("command") or [])]]
    env = assignments(image.get("Env") or [])
    env |= {name: value for name, value in service.get("environment", {}).items() if value}
    if _passes_its_env_file(stack):  # Compose has already put the active file's values in `env`
        active = _written(Path(stack.env_file))
        env = {name: value for name, value in env.items() if active.get(name) != value}
        env |= _written(env_file)
    return recognise(words[1:], env)


def _profile(stack: Stack, models: Path, real: Recognised, file: Path) -> Profile:
    values = real.values | {"HOST": stack.host, "PORT": stack.port}
    values["MODEL"] = model_name(
        stack, models, values.get("MODEL", ""), real.aside.get("HF_FILE", "")
    )
    if projector := values.pop("MMPROJ", ""):
        values["MMPROJ"] = new_path(stack, models, projector) or projector
    if words := shlex.split(values.get("EXTRA_ARGS", "")):
        values["EXTRA_ARGS"] = shlex.join(new_path(stack, models, word) or word for word in words)
    return Profile(values, _ignored(stack, file))


def _ignored(stack: Stack, file: Path) -> dict[str, str]:
    compose, passed = _compose_text(stack), _passes_its_env_file(stack)

    def reaches_the_server(key: str) -> bool:
        named = rf"\$\{{?{re.escape(key)}\b|^[\s-]*{re.escape(key)}:?\s*$"
        is_read = stack.is_wrapped or key.startswith((*PASSED_THROUGH, "LLAMA_", "HF_"))
        return bool(re.search(named, compose, re.MULTILINE)) or (passed and is_read)

    written = _written(file).items()
    return {key: shown(key, value) for key, value in written if not reaches_the_server(key)}


def _notes(stack: Stack, running: Profile) -> list[str]:
    words = shlex.split(running.values.get("EXTRA_ARGS", ""))
    notes = [
        f"{word} is outside the models folder, so the new container will not see it"
        for word in words
        if word.startswith("/")
        and not word.startswith(f"{MODELS_MOUNT}/")
        and stack.on_the_node(word)
    ]
    if not is_path(running.values["MODEL"]) and not {"--no-mmproj", "--mmproj"} & set(stack.args):
        notes.append(
            "llamaops passes --no-mmproj. For a vision model, name the projector in MMPROJ"
        )
    if others := other_services(stack):
        notes.append(
            f"its Compose project also has {', '.join(others)}, which must move out before a takeover"
        )
    return notes


def _passes_its_env_file(stack: Stack) -> bool:
    name = re.escape(Path(stack.env_file).name)
    return bool(re.search(rf"env_file:[^:]*(path:[^:]*)?{name}", _compose_text(stack)))


def _compose_text(stack: Stack) -> str:
    """Return the text of all its Compose files, without comments."""
    text = "".join(read_text(Path(path)) or "" for path in stack.compose_files)
    return re.sub(r"(?m)^\s*#.*$", "", text)


def _written(file: Path) -> dict[str, str]:
    return dotenv.values((read_text(file) or "").removeprefix("\ufeff"))
