"""Converting a hand-built stack's arguments and `.env` files to profiles. Writes nothing."""

import re
import shlex
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path, PurePath

from ..errors import refusal
from ..gpu.kind import Gpu
from ..images import images
from ..models import cache, quants
from ..probe.api import QUICK_TIMEOUT
from ..profile import dotenv
from ..profile.keys import AUTO_PROJECTOR, FILE_KEYS, KEYS, PASSED_THROUGH
from ..profile.preset import grouped
from ..profile.recognise import Recognised, recognise
from ..profile.types import QUIET_LEVELS, VERBOSITY_FLAGS, is_path
from ..system.commands import assignments
from ..system.files import read_text
from . import comments, definition, wrapper
from .discover import Stack
from .model_paths import model_name, moved, new_path


@dataclass(frozen=True)
class Profile:
    values: dict[str, str]
    ignored: dict[str, str]  # keys of its file that never reached the server
    lines: tuple[comments.Line, ...] = ()  # the order and the comments of its file


class ProfileReader:
    def __init__(self, stack: Stack, models: Path, gpu: Gpu) -> None:
        self.stack, self.models, self.gpu = stack, models, gpu
        listing = stack.api().request("/v1/models", QUICK_TIMEOUT)
        self._shown_name = listing.text_at("data", 0, "id")

    def running(self) -> Profile:
        return self._profile(self.stack.recognised, self.stack.args, Path(self.stack.env_file))

    def of_file(self, file: Path) -> tuple[Profile, dict[str, str]]:
        """Return the profile that another `.env` file would give, and the container's variables."""
        stack, service = self.stack, definition.read(self.stack, str(file)).server
        image = (images.describe(stack.image_id) or {}).get("Config", {})
        entrypoint = service.get("entrypoint") or image.get("Entrypoint") or []
        command = (
            service.get("command") or (not service.get("entrypoint") and image.get("Cmd")) or []
        )
        words = [word.replace("$$", "$") for word in [*entrypoint, *command]]
        given = service.get("environment", {}).items()
        own = {name: value.replace("$$", "$") for name, value in given if value}
        if _passes_its_env_file(stack):  # Compose has already put the active file's values there
            active = _written(Path(stack.env_file))
            own = {name: value for name, value in own.items() if active.get(name) != value}
            own = _written(file) | own
        args, env = words[1:], assignments(image.get("Env") or []) | own
        if stack.is_wrapped:
            args, env = wrapper.dry_run(stack, words, own)
        return self._profile(recognise(args, env), args, file), own

    def _profile(self, real: Recognised, args: list[str], file: Path) -> Profile:
        values, ignored = self.values_of(real, args), _ignored(self.stack, file)
        return Profile(values, ignored, comments.read(read_text(file) or "", values, ignored))

    def values_of(self, real: Recognised, args: list[str]) -> dict[str, str]:
        stack, models = self.stack, self.models
        if not (model := real.values.get("MODEL")):
            raise refusal("", "it names no model", "")
        values = {"HOST": "127.0.0.1", "PORT": "8080"} | real.values
        for key in (key for key in FILE_KEYS if key != "MODEL" and values.get(key)):
            if key != "DRAFT_MODEL" or is_path(values[key]):
                values[key] = new_path(stack, models, values[key]) or values[key]
        values["MODEL"] = model_name(stack, models, model, real.aside.get("HF_FILE", ""))
        if words := shlex.split(values.get("EXTRA_ARGS", "")):
            values["EXTRA_ARGS"] = shlex.join(moved(stack, models, word) for word in words)
        if "SLOT_SAVE_PATH" in values:
            values["SLOT_SAVE_PATH"] = moved(stack, models, values["SLOT_SAVE_PATH"])
        if not values.get("ALIAS") and not {"-a", "--alias"} & set(words):
            values["ALIAS"] = self._name_for_clients(model)
        if "," in self.gpu.default_device():  # its variables may hide one of those cards
            values.setdefault("DEVICE", "")
        if (
            not {"--no-mmproj", "--no-mmproj-auto"} & set(args)
            and not values.get("MMPROJ")
            and self._has_projector(values)
        ):
            values.setdefault("MMPROJ_FLAG", AUTO_PROJECTOR)
        return values

    def _name_for_clients(self, model: str) -> str:
        """Return the name that this build shows for a model that has no alias."""
        running = self.stack.recognised.values
        if model == running.get("MODEL") and self._shown_name and not running.get("ALIAS"):
            return self._shown_name
        shows_paths = self._shown_name.startswith("/")  # as older builds do
        return PurePath(model).name if is_path(model) and not shows_paths else model

    def _has_projector(self, values: dict[str, str]) -> bool:
        if is_path(values["MODEL"]):
            return False
        folder = cache.repository_folder(self.models, values["MODEL"])
        return any(folder.glob(f"snapshots/*/**/*{quants.PROJECTOR}*.gguf"))


def logging_on(profile: Profile) -> tuple[Profile, list[str]]:
    """Leave out what silences the server's log, and list that."""
    groups = grouped(shlex.split(profile.values.get("EXTRA_ARGS", "")))
    quiet = [["--log-disable"], *map(list, product(VERBOSITY_FLAGS, QUIET_LEVELS))]
    if not (dropped := [shlex.join(it) for it in groups if it in quiet]):
        return profile, []
    rest = shlex.join(word for group in groups if group not in quiet for word in group)
    values = {key: it for key, it in profile.values.items() if key != "EXTRA_ARGS"}
    return replace(profile, values=values | ({"EXTRA_ARGS": rest} if rest else {})), dropped


def shown(key: str, value: str) -> str:
    """Return a value for display. Unless it is a profile key's or a small number, it may be a secret."""
    return value if key in KEYS or re.fullmatch(r"[\d.]{0,4}", value) else "***"


def _ignored(stack: Stack, file: Path) -> dict[str, str]:
    compose, passed = _compose_text(stack), _passes_its_env_file(stack)

    def reaches_the_server(key: str) -> bool:
        named = rf"\$\{{?{re.escape(key)}\b|^[\s-]*{re.escape(key)}:?\s*$"
        is_read = stack.is_wrapped or key.startswith((*PASSED_THROUGH, "LLAMA_", "HF_"))
        return bool(re.search(named, compose, re.MULTILINE)) or (passed and is_read)

    written = _written(file).items()
    return {key: shown(key, value) for key, value in written if not reaches_the_server(key)}


def _passes_its_env_file(stack: Stack) -> bool:
    name = re.escape(Path(stack.env_file).name)
    return bool(re.search(rf"env_file:[^:]*(path:[^:]*)?{name}", _compose_text(stack)))


def _compose_text(stack: Stack) -> str:
    """Return the text of all its Compose files, without comments."""
    text = "".join(read_text(Path(path)) or "" for path in stack.compose_files)
    return re.sub(r"(?m)^\s*#.*$", "", text)


def _written(file: Path) -> dict[str, str]:
    return dotenv.values((read_text(file) or "").removeprefix("\ufeff"))
